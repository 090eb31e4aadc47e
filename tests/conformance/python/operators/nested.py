"""Dates, lists and structs."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, TypedDict

from wasmill import Context, Json, Setup

DAY = timedelta(days=1)


@dataclass
class Home:
    lat: float | None
    ok: bool | None


Person = TypedDict("Person", {"name": str | None, "born on": date | None, "home": Home | None})
Item = TypedDict(
    "Item",
    {
        "qty": int | None,
        "price": Annotated[Decimal, "decimal(10,2)"] | None,
        "at": datetime | None,
        "raw": bytes | None,
        "extra": Json | None,
        'a "b", <c>: é': list[bool | None] | None,
    },
)


@dataclass
class Strict:
    n: int


@dataclass
class Given:
    copies: int | None
    due: date | None
    tags: list[str | None] | None
    grid: list[list[int | None] | None] | None
    who: Person | None
    items: list[Item | None] | None
    strict: list[Strict] | None


@dataclass
class Changed:
    next: date | None
    latest: date
    tags2: list[str | None] | None
    grid2: list[list[int | None] | None] | None
    who2: Person | None
    items2: list[Item | None] | None
    total: int | None
    sum: int | None


@dataclass
class Dues:
    latest: date = date(1970, 1, 1)


def changed_person(who: Person) -> Person:
    name, born, home = who["name"], who["born on"], who["home"]
    return {
        "name": None if name is None else name + "é",
        "born on": born and born + DAY,
        "home": home and Home(None if home.lat is None else -home.lat, None if home.ok is None else not home.ok),
    }


def changed_item(item: Item) -> Item:
    qty, price = item["qty"], item["price"]
    return {**item, "qty": qty and -qty, "price": price and -price}


class Nested:
    def __init__(self, setup: Setup) -> None:
        setup.reads_key()

    def process(self, row: Given, dues: Dues, cx: Context) -> Iterator[Changed]:
        dues.latest = max(dues.latest, row.due or dues.latest)
        changed = Changed(
            next=cx.key[0] and cx.key[0] + DAY,
            latest=dues.latest,
            tags2=row.tags and row.tags[::-1],
            grid2=row.grid and [None if line is None else [*line, len(line)] for line in row.grid],
            who2=row.who and changed_person(row.who),
            items2=row.items and [item and changed_item(item) for item in row.items],
            total=None if row.items is None else sum(item["qty"] or 0 for item in row.items if item),
            sum=None if row.strict is None else sum(item.n for item in row.strict),
        )
        for _ in range(1 if row.copies is None else row.copies):
            yield changed
