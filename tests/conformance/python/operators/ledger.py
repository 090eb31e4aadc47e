"""Config, value and map state, a side output, telemetry, errors and migration."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from wasmill import Context, Map, Setup


@dataclass
class Config:
    case: str
    label: str
    big: int


@dataclass
class Command:
    op: str
    name: str | None
    amount: int | None


@dataclass
class Answer:
    item: str | None = None
    result: int | None = None


@dataclass
class Account:
    balance: int = 0


class Ledger:
    def __init__(self, setup: Setup) -> None:
        self.config = setup.config(Config)
        self.items = Map[str, int](setup, "items")
        self.audit = setup.side_output("audit", Account, keeps="key")
        self.adds, self.balance = setup.counter("adds"), setup.gauge("balance")
        setup.reads_key()
        setup.order_matters()

    def process(self, row: Command, account: Account, cx: Context) -> Iterator[Answer]:
        name, amount = row.name or "", row.amount or 0
        match row.op:
            case "add":
                account.balance += amount
                self.adds.add()
                yield Answer(result=account.balance)
            case "put":
                self.items[name] = amount
            case "remove":
                self.items.discard(name)
            case "clear":
                self.items.clear()
            case "get":
                yield Answer(result=self.items.get(name))
            case "list":
                yield from (Answer(*entry) for entry in self.items.items(start=row.name))
            case "before":
                yield from (Answer(*entry) for entry in islice(self.items.items(stop=row.name, reverse=True), amount))
            case "fill":
                for number in range(amount):
                    self.items[str(number)] = number
            case "sum":
                yield Answer(result=sum(self.items.values()))
            case "config":
                yield Answer(f"{self.config.label}:{cx.key[0]}", self.config.big)
            case "audit":
                self.balance.set(account.balance)
                logging.getLogger(__name__).warning("audit of %s", cx.key[0])
                self.audit.emit(account)
            case "fail" | "crash":
                account.balance += amount
                self.items[name] = amount
                yield Answer(result=account.balance)
                raise ValueError(f"refused {name}") if row.op == "fail" else SystemExit(f"crashed {name}")
            case _:
                raise ValueError(f"unknown op {row.op}")


@dataclass
class CountedAccount:
    balance: int = 0
    adds: int = 0


def in_cents(old: Account) -> CountedAccount:
    return CountedAccount(old.balance * 100)


def halved(old: int) -> float:
    return old / 2


class LedgerV2:
    def __init__(self, setup: Setup) -> None:
        setup.config(Config)
        setup.state(version=2, migrates={1: in_cents})
        self.items = Map[str, float](setup, "items", version=2, migrates={1: halved})
        setup.side_output("audit", Account, keeps="key")
        setup.reads_key()
        setup.order_matters()

    def process(self, row: Command, account: CountedAccount) -> Answer:
        match row.op:
            case "add":
                account.balance += row.amount or 0
                account.adds += 1
                return Answer(result=account.balance)
            case "adds":
                return Answer(result=account.adds)
            case "get":
                entry = self.items.get(row.name or "")
                return Answer(result=None if entry is None else int(entry * 10))
        raise ValueError(f"unknown op {row.op}")
