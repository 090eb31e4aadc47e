"""Every column type, on both APIs."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, TypeVar

from wasmill import Json, Picked, Timestamp

T = TypeVar("T")
U = TypeVar("U")
Amount = Annotated[Decimal, "decimal(38,4)"]


@dataclass
class Given:
    b: bool | None
    i: int | None
    f: float | None
    d: Amount | None
    t: Timestamp | None
    s: str | None
    y: bytes | None
    j: Json | None


@dataclass
class Echoed:
    b2: bool | None
    i2: int | None
    f2: float | None
    d2: Amount | None
    t2: Timestamp | None
    s2: str | None
    chars: int | None
    y2: bytes | None
    j2: Json | None


class Echo:
    def process(self, row: Given) -> Echoed | None:
        if row.i == 0:
            return None
        return Echoed(
            b2=None if row.b is None else not row.b,
            i2=None if row.i is None else -1 - row.i,
            f2=None if row.f is None else -row.f,
            d2=None if row.d is None else -row.d,
            t2=None if row.t is None else row.t + 1,
            s2=None if row.s is None else row.s + "é",
            chars=None if row.s is None else len(row.s),
            y2=None if row.y is None else row.y[::-1],
            j2=row.j,
        )


@dataclass
class GivenColumns:
    b: list[bool | None]
    i: list[int | None]
    f: list[float | None]
    d: list[Amount | None]
    t: list[datetime | None]
    s: list[str | None]
    y: list[bytes | None]
    j: list[Json | None]


@dataclass
class EchoedColumns:
    b2: list[bool | None]
    i2: list[int | None]
    f2: list[float | None]
    d2: list[Amount | None]
    t2: list[datetime | None]
    s2: list[str | None]
    chars: list[int | None]
    y2: list[bytes | None]
    j2: list[Json | None]


class EchoColumns:
    def process_columns(self, given: GivenColumns) -> Picked[EchoedColumns]:
        rows = [row for row, i in enumerate(given.i) if i != 0]

        def each(column: list[T | None], change: Callable[[T], U]) -> list[U | None]:
            return [None if (value := column[row]) is None else change(value) for row in rows]

        echoed = EchoedColumns(
            b2=each(given.b, lambda b: not b),
            i2=each(given.i, lambda i: -1 - i),
            f2=each(given.f, lambda f: -f),
            d2=each(given.d, lambda d: -d),
            t2=each(given.t, lambda t: t + timedelta(microseconds=1)),
            s2=each(given.s, lambda s: s + "é"),
            chars=each(given.s, len),
            y2=each(given.y, lambda y: y[::-1]),
            j2=each(given.j, str),
        )
        return Picked(rows, echoed)
