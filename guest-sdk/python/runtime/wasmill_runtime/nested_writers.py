"""Writes lists and structs. Each is taken apart as its row is given, since the operator may change it afterwards."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from operator import attrgetter, itemgetter
from typing import Any

from wasmill._hints import Hint, is_record, item_hint, listed, members_of
from wasmill._types import Refusal

from .buffers import Column, pack, pack_bits
from .columns import LACKS_NONE, NO_ROWS, Fault, Writer, cannot_hold
from .spelling import spell_struct

# The host's limit.
MAX_NESTING = 16


def writer_for(name: str, hint: Hint, depth: int = 0) -> "Writer | NestedWriter":
    item, members = item_hint(hint), members_of(hint.base)
    if (item or members) and depth == MAX_NESTING:
        raise Refusal(f'the lists and structs of the output column "{name}" nest more than {MAX_NESTING} deep')
    if item:
        return _ListWriter(name, hint, writer_for(f"{name}[]", item, depth + 1))
    if members:
        fields = {field: writer_for(f"{name}.{field}", member, depth + 1) for field, member in members.items()}
        return _StructWriter(name, hint, fields)
    return Writer(name, hint)


class Gathered:
    """Stands for the list of a column's values, and holds their parts."""

    __slots__ = ("count", "missing", "offsets", "parts", "writer")

    def __init__(self, writer: "NestedWriter") -> None:
        self.writer, self.count, self.offsets = writer, 0, [0]
        self.parts: list[Any] = [part.start() for part in writer.parts]
        # The rows without a value: `None` for a null, and otherwise what is wrong with the row.
        self.missing: dict[int, str | None] = {}

    def __len__(self) -> int:
        return self.count

    def append(self, value: Any) -> None:
        self.writer.gather(self, (value,))

    def extend(self, values: Sequence[Any]) -> None:
        self.writer.gather(self, values)


class NestedWriter(ABC):
    def __init__(self, name: str, hint: Hint, kind: str, parts: "Sequence[Writer | NestedWriter]") -> None:
        self.name, self.type, self.parts, self._nullable = name, kind, parts, hint.nullable

    def start(self) -> Gathered:
        return Gathered(self)

    @abstractmethod
    def gather(self, into: Gathered, values: Sequence[Any]) -> None:
        """A value of the wrong shape is only noted, so that the parts stay in step."""

    @abstractmethod
    def _write_parts(self, gathered: Gathered) -> Column: ...

    def write(self, values: Any, hidden: AbstractSet[int] = NO_ROWS) -> Column:
        """As `Writer.write`. `values` may have been gathered already."""
        gathered = values if isinstance(values, Gathered) else self.start()
        if gathered is not values:
            gathered.extend(values)
        missing = gathered.missing
        for row, problem in missing.items():
            if problem or not (self._nullable or row in hidden):
                raise Fault(row, problem or LACKS_NONE)
        validity = pack_bits([row not in missing for row in range(gathered.count)]) if missing else b""
        return [validity, *self._write_parts(gathered)]


class _ListWriter(NestedWriter):
    def __init__(self, name: str, hint: Hint, item: Writer | NestedWriter) -> None:
        super().__init__(name, hint, f"list<{item.type}>", [item])

    def gather(self, into: Gathered, values: Sequence[Any]) -> None:
        items, offsets = into.parts[0], into.offsets
        end = offsets[-1]
        for value in values:
            if isinstance(value, (list, tuple)):
                items.extend(value)
                end += len(value)
            else:
                into.missing[len(offsets) - 1] = None if value is None else cannot_hold("a list", value)
            offsets.append(end)
        into.count += len(values)

    def _write_parts(self, gathered: Gathered) -> Column:
        try:
            return [pack("I", gathered.offsets), *self.parts[0].write(gathered.parts[0])]
        except Fault as fault:
            raise fault.in_list(gathered.offsets) from None


class _StructWriter(NestedWriter):
    def __init__(self, name: str, hint: Hint, fields: dict[str, Writer | NestedWriter]) -> None:
        kind = spell_struct({field: writer.type for field, writer in fields.items()})
        super().__init__(name, hint, kind, list(fields.values()))
        self._names, self._class = fields.keys(), hint.base if is_record(hint.base) else dict
        self._getters = [(itemgetter if self._class is dict else attrgetter)(field) for field in fields]

    def _fits(self, value: Any) -> bool:
        return isinstance(value, self._class) and (self._class is not dict or value.keys() == self._names)

    def _problem(self, value: Any) -> str:
        if not isinstance(value, self._class):
            return cannot_hold(f"a struct, given as {self._class.__name__}", value)
        for name in self._names:
            if name not in value:
                return f' lacks the field "{name}"'
        unknown = next(name for name in value if name not in self._names)
        return f" has no field {reprlib.repr(unknown)}; it has {listed(self._names)}"

    def gather(self, into: Gathered, values: Sequence[Any]) -> None:
        if all(map(self._fits, values)):
            for get, part in zip(self._getters, into.parts):
                part.extend(list(map(get, values)))
            into.count += len(values)
            return
        for value in values:
            fits = self._fits(value)
            if not fits:
                into.missing[into.count] = None if value is None else self._problem(value)
            for get, part in zip(self._getters, into.parts):
                part.append(get(value) if fits else None)
            into.count += 1

    def _write_parts(self, gathered: Gathered) -> Column:
        buffers = []
        for name, writer, values in zip(self._names, self.parts, gathered.parts, strict=True):
            try:
                buffers += writer.write(values, gathered.missing.keys())
            except Fault as fault:
                raise fault.in_field(name) from None
        return buffers
