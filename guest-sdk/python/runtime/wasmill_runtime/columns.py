"""Which annotations suit which column types, and how their values are read and written."""

import reprlib
import struct
import types
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any

from wasmill._hints import Hint, parse
from wasmill._types import DecimalType, Refusal, RowError, to_datetime, to_micros

from .buffers import Column, indexes, integers, pack, pack_binary, pack_bits, read_binary, read_bits, with_nulls

_PLAIN_TYPES = {bool: "bool", int: "int64", float: "float64", str: "string", bytes: "bytes", datetime: "timestamp"}
_BAD_VALUE = (TypeError, ValueError, ArithmeticError, struct.error)


def column_type(hint: Hint) -> str | None:
    if hint.base is Decimal:
        digits = DecimalType.parse(hint.label)
        return f"decimal({digits.precision},{digits.scale})"
    if (hint.base, hint.label) in ((int, "timestamp"), (str, "json")):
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
    "float64": _floats,
    "decimal": _decimal_units,
    "string": _strings,
    "json": _strings,
    "bytes": lambda column, _: read_binary(column),
}


class Reader:
    """Reads one column for one field."""

    def __init__(self, name: str, given: str, hint: Hint) -> None:
        choices = map(parse, hint.arguments) if hint.base is types.UnionType else [hint]
        chosen = next((choice for choice in choices if _reads(choice, given)), None)
        kind = given.partition("(")[0]
        if chosen is None or kind not in _READERS:
            raise Refusal(f'column "{name}" is {given}, but the operator reads it as {hint}')
        self.name, self._nullable, self._read = name, hint.nullable, _READERS[kind]
        self._convert: Callable[[int], Any] | None = None
        if kind == "decimal":
            self._convert = DecimalType.parse(given).from_units
        elif kind == "timestamp" and chosen.base is not int:
            self._convert = to_datetime

    def raw(self, column: Column, count: int) -> list[Any]:
        return with_nulls(self._read(column, count), column[0])

    def convert(self, value: Any) -> Any:
        return value if value is None or self._convert is None else self._convert(value)

    def read(self, column: Column, count: int) -> list[Any]:
        values = self.raw(column, count)
        if column[0] and not self._nullable and None in values:
            raise RowError(values.index(None), f'column "{self.name}" is null, and the operator needs a value there')
        if convert := self._convert:
            for row, value in enumerate(values):
                if value is not None:
                    try:
                        values[row] = convert(value)
                    except OverflowError as error:
                        raise RowError(row, f'column "{self.name}": {error}') from None
        return values


def _pack_bools(values: Sequence[Any]) -> list[bytes]:
    if not set(map(type, values)) <= {bool}:
        raise TypeError
    return [pack_bits(values)]


def _pack_strings(values: Sequence[Any]) -> list[bytes]:
    return pack_binary(list(map(str.encode, values)))


def _pack_times(values: Sequence[Any]) -> list[bytes]:
    return [pack("q", [to_micros(value) for value in values])]


def _pack_decimals(digits: DecimalType, values: Sequence[Any]) -> list[bytes]:
    return [b"".join([digits.to_units(value).to_bytes(16, "little", signed=True) for value in values])]


# How to pack values of each class, none of them null, and what to put under a null.
_PACKERS: dict[type, tuple[Callable[[Sequence[Any]], list[bytes]], Any]] = {
    bool: (_pack_bools, False),
    int: (lambda values: [pack("q", values)], 0),
    float: (lambda values: [pack("d", values)], 0.0),
    datetime: (_pack_times, 0),
    str: (_pack_strings, ""),
    bytes: (pack_binary, b""),
}


class Writer:
    """Writes one field's values as a column."""

    def __init__(self, name: str, hint: Hint) -> None:
        kind = column_type(hint)
        if kind is None:
            raise Refusal(f'the output column "{name}" is annotated as {hint}, which is not the type of any column')
        self.name, self.type, self._nullable = name, kind, hint.nullable
        if hint.base in _PACKERS:
            self._pack, self._filler = _PACKERS[hint.base]
        else:
            self._pack, self._filler = partial(_pack_decimals, DecimalType.parse(kind)), Decimal(0)

    def write(self, values: Sequence[Any]) -> Column:
        """A `RowError` has the index of the value at fault."""
        validity = b""
        if self._nullable and not all(valid := [value is not None for value in values]):
            validity, values = pack_bits(valid), [self._filler if value is None else value for value in values]
        try:
            return [validity, *self._pack(values)]
        except _BAD_VALUE:
            for index, value in enumerate(values):
                try:
                    self._pack([value])
                except _BAD_VALUE as error:
                    raise RowError(index, self._explain(value, error)) from None
            raise

    def _explain(self, value: Any, error: Exception) -> str:
        column = f'column "{self.name}"'
        if value is None:
            return f"{column} is given None, but its annotation lacks `| None`"
        if isinstance(value, int) and not isinstance(error, TypeError):
            return f"{column} overflows {self.type}"
        reason = f": {error}" if isinstance(error, (ValueError, OverflowError)) else ""
        return f"{column} is {self.type}, and cannot hold the {type(value).__name__} {reprlib.repr(value)}{reason}"
