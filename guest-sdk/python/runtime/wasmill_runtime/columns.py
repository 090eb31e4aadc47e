"""Which annotations suit which plain column types, and how their values are read and written."""

import reprlib
import struct
from bisect import bisect_right
from collections.abc import Callable, Sequence
from collections.abc import Set as AbstractSet
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any

from wasmill._hints import Hint, choices_of
from wasmill._types import DecimalType, Refusal, to_date, to_datetime, to_days, to_micros

from .buffers import Column, indexes, integers, pack, pack_binary, pack_bits, read_binary, read_bits, with_nulls

_PLAIN_TYPES = {
    bool: "bool",
    int: "int64",
    float: "float64",
    str: "string",
    bytes: "bytes",
    datetime: "timestamp",
    date: "date",
}
_BAD_VALUE = (TypeError, ValueError, ArithmeticError, struct.error)

NO_ROWS: frozenset[int] = frozenset()
LACKS_NONE = " is given None, but its annotation lacks `| None`"


class Fault(Exception):
    """A value that cannot be read or written. `path` leads to it from the column in hand, as in `[2].name`."""

    def __init__(self, row: int, problem: str, path: str = "") -> None:
        self.row, self.problem, self.path = row, problem, path

    def in_field(self, name: str) -> "Fault":
        return Fault(self.row, self.problem, f".{name}{self.path}")

    def in_list(self, offsets: Sequence[int]) -> "Fault":
        row = bisect_right(offsets, self.row) - 1
        return Fault(row, self.problem, f"[{self.row - offsets[row]}]{self.path}")

    def message(self, column: str) -> str:
        return f'column "{column}{self.path}"{self.problem}'


def absent_rows(validity: bytes, count: int, hidden: AbstractSet[int], nullable: bool) -> AbstractSet[int]:
    """Those that are null or hidden under a null. Only a hidden one is always allowed."""
    if not validity:
        return hidden
    nulls = {row for row, valid in enumerate(read_bits(validity, count)) if not valid}.difference(hidden)
    if nulls and not nullable:
        raise Fault(min(nulls), " is null, and the operator needs a value there")
    return nulls.union(hidden)


def cannot_hold(kind: str, value: Any) -> str:
    return f" is {kind}, and cannot hold the {type(value).__name__} {reprlib.repr(value)}"


def column_type(hint: Hint) -> str | None:
    if hint.base is Decimal:
        digits = DecimalType.parse(hint.label)
        return f"decimal({digits.precision},{digits.scale})"
    if (hint.base, hint.label) in ((int, "timestamp"), (int, "date"), (str, "json")):
        return hint.label
    return _PLAIN_TYPES.get(hint.base)


def _reads(hint: Hint, given: str) -> bool:
    if hint.base is Decimal and given.startswith("decimal"):
        wanted, digits = DecimalType.parse(hint.label or given), DecimalType.parse(given)
        return wanted.scale == digits.scale and wanted.precision >= digits.precision
    return hint.base is object or (hint.base is not Decimal and column_type(hint) == given)


def _floats(column: Column, _: int) -> list[Any]:
    return memoryview(column[1]).cast("d").tolist()


def _decimal_units(column: Column, count: int) -> list[int]:
    return [int.from_bytes(column[1][at : at + 16], "little", signed=True) for at in range(0, 16 * count, 16)]


def _strings(column: Column, _: int) -> list[str]:
    if not column[2].isascii():
        return [value.decode() for value in read_binary(column)]
    text = column[2].decode()
    return [text[start:end] for start, end in pairwise(indexes(column[1]))]


_READERS: dict[str, Callable[[Column, int], list[Any]]] = {
    "bool": lambda column, count: read_bits(column[1], count),
    "int64": lambda column, _: integers(column[1]),
    "timestamp": lambda column, _: integers(column[1]),
    "date": lambda column, _: memoryview(column[1]).cast("i").tolist(),
    "float64": _floats,
    "decimal": _decimal_units,
    "string": _strings,
    "json": _strings,
    "bytes": lambda column, _: read_binary(column),
}


def plain_buffer_count(kind: str) -> int | None:
    """`None` for a type that the SDK does not know."""
    if kind in ("string", "json", "bytes"):
        return 3
    return 2 if kind.partition("(")[0] in _READERS else None


class Reader:
    """Reads one column for one field."""

    def __init__(self, name: str, given: str, hint: Hint) -> None:
        chosen = next((choice for choice in choices_of(hint) if _reads(choice, given)), None)
        kind = given.partition("(")[0]
        if chosen is None or kind not in _READERS:
            raise Refusal(f'column "{name}" is {given}, but the operator reads it as {hint}')
        self.name, self._nullable, self._read = name, hint.nullable, _READERS[kind]
        self._convert: Callable[[int], Any] | None = None
        if kind == "decimal":
            self._convert = DecimalType.parse(given).from_units
        elif kind == "timestamp" and chosen.base is not int:
            self._convert = to_datetime
        elif kind == "date" and chosen.base is not int:
            self._convert = to_date

    def raw(self, column: Column, count: int) -> list[Any]:
        return with_nulls(self._read(column, count), column[0])

    def convert(self, value: Any) -> Any:
        return value if value is None or self._convert is None else self._convert(value)

    def read(self, column: Column, count: int, hidden: AbstractSet[int] = NO_ROWS) -> list[Any]:
        values = self.raw(column, count)
        for row in hidden if self._nullable else absent_rows(column[0], count, hidden, False):
            values[row] = None
        if convert := self._convert:
            for row, value in enumerate(values):
                if value is not None:
                    try:
                        values[row] = convert(value)
                    except OverflowError as error:
                        raise Fault(row, f": {error}") from None
        return values


def _pack_bools(values: Sequence[Any]) -> list[bytes]:
    if not set(map(type, values)) <= {bool}:
        raise TypeError
    return [pack_bits(values)]


def _pack_strings(values: Sequence[Any]) -> list[bytes]:
    return pack_binary(list(map(str.encode, values)))


def _pack_times(values: Sequence[Any]) -> list[bytes]:
    return [pack("q", [to_micros(value) for value in values])]


def _pack_dates(values: Sequence[Any]) -> list[bytes]:
    return [pack("i", list(map(to_days, values)))]


def _pack_decimals(digits: DecimalType, values: Sequence[Any]) -> list[bytes]:
    return [b"".join([digits.to_units(value).to_bytes(16, "little", signed=True) for value in values])]


# How to pack values of each class, none of them null, and what to put under a null.
_Packer = tuple[Callable[[Sequence[Any]], list[bytes]], Any]
_PACKERS: dict[type, _Packer] = {
    bool: (_pack_bools, False),
    int: (lambda values: [pack("q", values)], 0),
    float: (lambda values: [pack("d", values)], 0.0),
    datetime: (_pack_times, 0),
    date: (_pack_dates, to_date(0)),
    str: (_pack_strings, ""),
    bytes: (pack_binary, b""),
}
_PACK_DAYS: _Packer = (lambda values: [pack("i", values)], 0)


class Writer:
    """Writes one field's values as a column."""

    def __init__(self, name: str, hint: Hint) -> None:
        kind = column_type(hint)
        if kind is None:
            raise Refusal(f'the output column "{name}" is annotated as {hint}, which is not the type of any column')
        self.name, self.type, self._nullable = name, kind, hint.nullable
        if (hint.base, kind) == (int, "date"):
            self._pack, self._filler = _PACK_DAYS
        elif hint.base in _PACKERS:
            self._pack, self._filler = _PACKERS[hint.base]
        else:
            self._pack, self._filler = partial(_pack_decimals, DecimalType.parse(kind)), Decimal(0)

    def start(self) -> list[Any]:
        """What a call's values are appended to."""
        return []

    def write(self, values: Sequence[Any], hidden: AbstractSet[int] = NO_ROWS) -> Column:
        """`hidden` rows lie under a null struct, and are `None`."""
        validity = b""
        if self._nullable and not all(valid := [value is not None for value in values]):
            validity, values = pack_bits(valid), [self._filler if value is None else value for value in values]
        elif hidden:
            validity = pack_bits([row not in hidden for row in range(len(values))])
            values = [self._filler if row in hidden else value for row, value in enumerate(values)]
        try:
            return [validity, *self._pack(values)]
        except _BAD_VALUE:
            for index, value in enumerate(values):
                try:
                    self._pack([value])
                except _BAD_VALUE as error:
                    raise Fault(index, self._explain(value, error)) from None
            raise

    def _explain(self, value: Any, error: Exception) -> str:
        if value is None:
            return LACKS_NONE
        if isinstance(value, int) and not isinstance(error, TypeError):
            return f" overflows {self.type}"
        return cannot_hold(self.type, value) + (f": {error}" if isinstance(error, (ValueError, OverflowError)) else "")
