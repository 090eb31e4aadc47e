"""Checks an operator's declarations against its inputs, giving its manifest and the means to read and write."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from wit_world.exports import setup as wire
from wit_world.imports import types

from wasmill import Input
from wasmill._codec import Codec, value_codec
from wasmill._hints import Hint, fields_of, listed
from wasmill._output import Emitted
from wasmill._setup import Declared, StateOptions
from wasmill._types import INT64, MICROSECOND, Refusal, RowError

from .buffers import Column
from .columns import Fault
from .methods import item_of, parameters_of, unbound
from .nested_readers import reader_for
from .nested_writers import writer_for
from .values import Values

VALUE_STATE_NAME = "state"
_VERSIONS = range(2**32)


def _column_hints(record: Any, on_columns: bool) -> dict[str, Hint]:
    return {
        field.name: item_of(field.hint, f"{record.__name__}.{field.name}") if on_columns else field.hint
        for field in fields_of(record)
    }


class RowReader:
    """Reads a list for each field of a dataclass."""

    def __init__(self, record: Any, source: Input, bindings: dict[str, str], on_columns: bool = False) -> None:
        self._readers = []
        for field, hint in _column_hints(record, on_columns).items():
            name = bindings.get(field, field)
            if name not in source.columns:
                offered = listed(source.columns)
                raise Refusal(f'the operator reads column "{name}", but "{source.name}" gives it {offered}')
            self._readers.append(reader_for(name, source.columns[name], hint))
        self.names = list(dict.fromkeys(reader.name for reader in self._readers))

    def read(self, columns: Sequence[Column], count: int) -> list[list[Any]]:
        named, read = dict(zip(self.names, columns, strict=True)), []
        for reader in self._readers:
            try:
                read.append(reader.read(named[reader.name], count))
            except Fault as fault:
                raise RowError(fault.row, fault.message(reader.name)) from None
        return read


class RowWriter:
    """Writes a list for each field of an output's dataclass."""

    def __init__(self, emitted: Emitted, keeps: str, on_columns: bool = False) -> None:
        options, hints = emitted.options, _column_hints(emitted.record, on_columns)
        renames = options.get("rename", {})
        for field in renames:
            if field not in hints:
                raise Refusal(f'the operator renames "{field}", which is not a field of its output')
        primary_key = options.get("primary_key", [])
        if isinstance(primary_key, str):
            raise Refusal(f'primary_key is a list of columns, as in ["{primary_key}"]')
        self.emitted = emitted
        self._writers = [writer_for(renames.get(field, field), hint) for field, hint in hints.items()]
        emitted.starts = {field: writer.start for field, writer in zip(hints, self._writers, strict=True)}
        emitted.reset()
        self.declaration = wire.Output(
            name=str(emitted.name),
            fields=[types.Field(str(writer.name), writer.type) for writer in self._writers],
            keeps=str(options.get("keeps", keeps)),
            primary_key=[str(column) for column in primary_key],
            traits=[str(options["changes"])] if "changes" in options else [],
        )

    def write(self, columns: Sequence[Sequence[Any]], parents: Sequence[int]) -> list[Column]:
        written = []
        for writer, values in zip(self._writers, columns, strict=True):
            if len(values) != len(parents):
                raise ValueError(f'column "{writer.name}" has {len(values)} values for {len(parents)} rows')
            try:
                written.append(writer.write(values))
            except Fault as fault:
                raise RowError(parents[fault.row], fault.message(writer.name)) from None
        return written


class States:
    """The manifest's states, of which the value state is the first, and their migrations."""

    def __init__(self, declared: Declared, value: Values | None) -> None:
        self.declarations: list[wire.State] = []
        self.migrations: dict[tuple[int, int], Callable[[bytes], bytes]] = {}
        if value:
            traits = [value.codec.layout.trait(value.default)]
            self._add(VALUE_STATE_NAME, "value", value.hint, value.codec, traits, declared.state or {})
        elif declared.state is not None:
            raise Refusal("the operator sets options for its state, but none of its methods takes one")
        for collection in declared.collections:
            holds, keys, values = collection.bind(len(self.declarations))
            traits = [values.layout.trait(None), f"key-layout:{keys.layout}"]
            self._add(collection.name, collection.kind, holds, values, traits, collection.options)

    def _add(self, name: str, kind: str, holds: Hint, codec: Codec, traits: list[str], options: StateOptions) -> None:
        version, reads = options.get("version", 1), list(options.get("also_reads", ()))
        migrates, ttl, clock = options.get("migrates", {}), options.get("ttl"), options.get("ttl_clock", "processing")
        versions = [version, *reads, *migrates]
        if not all(type(each) is int and each in _VERSIONS for each in versions):
            raise Refusal(f'the versions of state "{name}" must be whole numbers from 0 to {_VERSIONS[-1]}')
        if len(set(versions)) < len(versions):
            raise Refusal(f'state "{name}" names a version twice among `version`, `also_reads` and `migrates`')
        if ttl is not None and not (isinstance(ttl, timedelta) and 0 < ttl // MICROSECOND < INT64.stop):
            raise Refusal(f'the time to live of state "{name}" must be a timedelta above zero')
        if clock not in ("event", "processing"):
            raise Refusal(f'the ttl_clock of state "{name}" must be "event" or "processing"')
        for old_version, convert in migrates.items():
            old = value_codec(_old_type(convert, holds))
            self.migrations[len(self.declarations), old_version] = _migration(old, convert, codec)
            traits.append(f"layout-{old_version}:{old.layout}")
        if clock == "event":
            traits.append("event-time-ttl")
        micros = None if ttl is None else ttl // MICROSECOND
        self.declarations.append(wire.State(str(name), kind, version, reads, list(migrates), micros, traits))


def _old_type(convert: Callable[[Any], object], holds: Hint) -> Hint:
    parameters, result = parameters_of(unbound(convert))
    if len(parameters) != 1 or result != holds:
        raise Refusal(f"the migration {convert.__qualname__} must take the old value and return a {holds}")
    return parameters[0]


def _migration(old: Codec, convert: Callable[[Any], object], new: Codec) -> Callable[[bytes], bytes]:
    return lambda stored: new.encode(convert(old.decode(stored)))


def check_bindings(declared: Declared, records: Sequence[Any]) -> None:
    fields = {field.name for record in records for field in fields_of(record)}
    for field in declared.bindings:
        if field not in fields:
            raise Refusal(f'the operator binds "{field}", which is not a field of its row')
