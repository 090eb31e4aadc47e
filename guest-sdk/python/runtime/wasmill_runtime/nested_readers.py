"""Reads lists and structs: first the whole column of their items or of each field, and then each row's share."""

from collections.abc import Callable, Sequence
from collections.abc import Set as AbstractSet
from itertools import pairwise
from typing import Any, Protocol

from wasmill._hints import Hint, choices_of, fields_of, is_record, item_hint, listed, members_of, parse
from wasmill._types import Refusal

from .buffers import Column, indexes
from .columns import NO_ROWS, Fault, Reader, absent_rows, plain_buffer_count
from .generate import construction, function, numbered
from .spelling import list_item, struct_fields


class AnyReader(Protocol):
    name: str

    def read(self, column: Column, count: int, hidden: AbstractSet[int] = NO_ROWS) -> list[Any]:
        """`hidden` rows lie under a null list or struct, so they are `None` whatever they hold."""


def reader_for(name: str, given: str, hint: Hint) -> AnyReader:
    item, fields = list_item(given), struct_fields(given)
    for choice in choices_of(hint):
        wanted = choice if choice.base is object else item_hint(choice)
        if item and wanted:
            return _ListReader(name, hint.nullable, reader_for(f"{name}[]", item, wanted), choice.base is tuple)
        members = members_of(choice.base)
        if choice.base in (object, dict):
            members = dict.fromkeys(fields, parse(choice.arguments[-1] if choice.arguments else object))
        if fields and members:
            return _StructReader(name, hint.nullable, fields, members, choice.base)
    return Reader(name, given, hint)


class _ListReader:
    def __init__(self, name: str, nullable: bool, item: AnyReader, as_tuples: bool) -> None:
        self.name, self._nullable, self._item, self._as_tuples = name, nullable, item, as_tuples

    def read(self, column: Column, count: int, hidden: AbstractSet[int] = NO_ROWS) -> list[Any]:
        absent, offsets = absent_rows(column[0], count, hidden, self._nullable), indexes(column[1])
        hidden_items = {item for row in absent for item in range(offsets[row], offsets[row + 1])}
        try:
            items: Sequence[Any] = self._item.read(column[2:], offsets[-1], hidden_items)
        except Fault as fault:
            raise fault.in_list(offsets) from None
        if self._as_tuples:
            items = tuple(items)
        lists: list[Any] = [items[start:end] for start, end in pairwise(offsets)]
        for row in absent:
            lists[row] = None
        return lists


class _StructReader:
    """Matches fields by name, and passes over the buffers of others."""

    def __init__(self, name: str, nullable: bool, given: dict[str, str], wanted: dict[str, Hint], record: Any) -> None:
        starts, start = {}, 1
        for field, kind in given.items():
            starts[field], start = start, start + _buffer_count(name, kind)
        for field in wanted:
            if field not in given:
                raise Refusal(f'the operator reads field "{field}" of column "{name}", which has {listed(given)}')
        self.name, self._nullable, self._make = name, nullable, _maker(record, list(wanted))
        self._fields = [
            (field, starts[field], reader_for(f"{name}.{field}", given[field], hint)) for field, hint in wanted.items()
        ]

    def read(self, column: Column, count: int, hidden: AbstractSet[int] = NO_ROWS) -> list[Any]:
        absent, make, columns = absent_rows(column[0], count, hidden, self._nullable), self._make, []
        for field, start, reader in self._fields:
            try:
                columns.append(reader.read(column[start:], count, absent))
            except Fault as fault:
                raise fault.in_field(field) from None
        if not absent:
            return list(map(make, *columns))
        return [None if row in absent else make(*values) for row, values in enumerate(zip(*columns, strict=True))]


def _maker(record: Any, names: list[str]) -> Callable[..., Any]:
    """A function of the fields' values, in order."""
    if not is_record(record):
        return lambda *values: dict(zip(names, values))
    if not any(field.keyword_only for field in fields_of(record)):
        return record  # type: ignore[no-any-return]
    values = numbered("value", len(names))
    return function(values, [f"return {construction(record, 'Record', values)}"], Record=record)


def _buffer_count(name: str, kind: str) -> int:
    if item := list_item(kind):
        return 2 + _buffer_count(name, item)
    if fields := struct_fields(kind):
        return 1 + sum(_buffer_count(name, field) for field in fields.values())
    if count := plain_buffer_count(kind):
        return count
    raise Refusal(f'column "{name}" holds a {kind}, which this SDK does not know')
