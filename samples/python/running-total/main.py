"""Adds to each row the `count` of its key's rows so far and the `total` of their `column`. A null adds 0."""

from dataclasses import dataclass

from wasmill import Setup


@dataclass
class Config:
    column: str


@dataclass(slots=True)
class Amount:
    amount: int | None


@dataclass(slots=True)
class Totalled:
    count: int
    total: int
    version: int


@dataclass(slots=True)
class Totals:
    """Stored as two little-endian int64, as by this sample in every language."""

    count: int = 0
    total: int = 0


class RunningTotal:
    def __init__(self, setup: Setup) -> None:
        setup.bind("amount", setup.config(Config).column)
        setup.order_matters()

    def process(self, row: Amount, totals: Totals) -> Totalled:
        totals.count += 1
        totals.total += row.amount or 0
        return Totalled(totals.count, totals.total, 1)
