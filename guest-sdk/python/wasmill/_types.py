"""The small types that operators name, and exact conversions of times, dates and decimals."""

import decimal
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, Generic, Literal, TypeVar

Timestamp = Annotated[int, "timestamp"]
"""Microseconds since 1970, UTC. Faster than a `datetime`, and not confined to the years 1 to 9999."""

Days = Annotated[int, "date"]
"""A date as days since 1970. Faster than a `date`, and not confined to the years 1 to 9999."""

Json = Annotated[str, "json"]
"""One JSON value, as text."""

Clock = Literal["event", "processing"]
"""The watermark, or the wall clock."""

Columns = TypeVar("Columns")

INT64 = range(-(2**63), 2**63)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_ORDINAL = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)
MAX_DECIMAL_DIGITS = 38
_DECIMAL_TYPE = re.compile(r"decimal\((\d+), ?(\d+)\)")
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


class Change(IntEnum):
    """What a row of a changelog does."""

    INSERT = 0
    UPDATE_BEFORE = 1
    UPDATE_AFTER = 2
    DELETE = 3

    @property
    def is_retraction(self) -> bool:
        """Whether it withdraws an earlier row."""
        return self in (Change.UPDATE_BEFORE, Change.DELETE)


@dataclass(frozen=True)
class Picked(Generic[Columns]):
    """A result of `process_columns` with an output row for each of these input rows, which may skip and repeat."""

    rows: Sequence[int]
    columns: Columns


class RowError(Exception):
    """Raised by `process_columns` to blame one row, which spares the host a search for it."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class Refusal(Exception):
    """The operator's config or declarations are wrong. The message says it all, so no traceback is shown."""


def to_datetime(micros: int) -> datetime:
    try:
        return EPOCH + MICROSECOND * micros
    except OverflowError:
        raise OverflowError(f"the time {micros} µs is outside the years 1 to 9999; read it as a Timestamp") from None


def to_micros(time: datetime | int) -> int:
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError("a datetime needs a time zone")
        return (time - EPOCH) // MICROSECOND
    if not isinstance(time, int):
        raise TypeError(f"a time is a datetime or an int of microseconds, not {type(time).__name__}")
    if not INT64.start <= time < INT64.stop:
        raise OverflowError("the time does not fit int64")
    return int(time)


def to_date(days: int) -> date:
    try:
        return date.fromordinal(days + _EPOCH_ORDINAL)
    except (ValueError, OverflowError):
        raise OverflowError(f"the date {days} days from 1970 is outside the years 1 to 9999; read it as Days") from None


def to_days(day: date) -> int:
    if isinstance(day, datetime):
        raise ValueError("a date has no time of day; call date()")  # noqa: TRY004
    if not isinstance(day, date):
        raise TypeError(f"date is wanted, not {type(day).__name__}")
    return day.toordinal() - _EPOCH_ORDINAL


@dataclass(frozen=True)
class DecimalType:
    """Converts to and from whole units, whatever the precision of the thread's decimal context."""

    precision: int
    scale: int

    @classmethod
    def parse(cls, name: str | None) -> "DecimalType":
        match = _DECIMAL_TYPE.fullmatch(name or "")
        if not match or not max(int(match[2]), 1) <= int(match[1]) <= MAX_DECIMAL_DIGITS:
            raise Refusal('a Decimal needs its digits (up to 38) and places, as in Annotated[Decimal, "decimal(10,2)"]')
        return cls(int(match[1]), int(match[2]))

    def from_units(self, units: int) -> Decimal:
        return Decimal(units).scaleb(-self.scale, _EXACT)

    def to_units(self, value: Decimal) -> int:
        if not isinstance(value, Decimal):
            raise TypeError("it is not a Decimal")
        if not value.is_finite() or (value and value.adjusted() + self.scale >= self.precision):
            raise OverflowError("it is out of range")
        units = value.scaleb(self.scale, _EXACT)
        if units != units.to_integral_value():
            raise ValueError(f"it has more than {self.scale} decimal places; round it with quantize()")
        return int(units)
