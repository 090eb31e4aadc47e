"""Runs a window's aggregate."""

from collections.abc import Callable, Sequence
from typing import Any

from wit_world.exports import setup as wire

from wasmill import Input
from wasmill._call import NO_ROW
from wasmill._hints import Hint, fields_of
from wasmill._setup import Declared
from wasmill._types import Refusal, RowError

from .buffers import Column, binary_column, indexes
from .generate import construction, numbered
from .manifest import RowReader, RowWriter, States, check_bindings
from .methods import Gives, Signature, parameters_of, row_loop, unbound
from .module import Module, shared_exports
from .values import Values

_METHODS = "add(self, accumulator, row), merge(self, accumulator, other) and finish(self, accumulator)"


class Aggregator:
    def __init__(self, instance: Any, declared: Declared, inputs: Sequence[Input]) -> None:
        methods = [getattr(instance, name, None) for name in ("add", "merge", "finish")]
        signatures = [parameters_of(unbound(method)) for method in methods if method]
        if [len(parameters) for parameters, _ in signatures] != [2, 2, 1]:
            raise Refusal(f"an aggregate needs the methods {_METHODS}")
        if declared.collections or len(declared.outputs) > 1:
            raise Refusal("an aggregate has no collections or side outputs")
        ([accumulator, row_hint], _), _, (_, result) = signatures
        row, main = declared.row or row_hint.base, declared.outputs[0]
        main.record = main.record or result.base
        check_bindings(declared, [row])
        self.call, self._values = declared.call, Values(accumulator)
        self.states = States(declared, self._values)
        self._reader, self._writer = RowReader(row, inputs[0], declared.bindings), RowWriter(main, "key")
        self.manifest = wire.Manifest(
            [self._reader.names], [self._writer.declaration], self.states.declarations, sorted(declared.traits)
        )

        def loop(method: Any, item: str, count: int, gives: Gives = Gives.NOTHING) -> Callable[..., None]:
            roles, state = (("item",), None) if gives is Gives.ONE else (("state", "item"), accumulator)
            signature = Signature(method.__qualname__, roles, Hint(object), state, gives, None)
            return row_loop(signature, item, count, main.record, False, call=self.call, method=method, Row=row)

        count = len(fields_of(row))
        self._add = loop(instance.add, construction(row, "Row", numbered("value", count)), count)
        self._merge = instance.merge
        self._finish = loop(instance.finish, "value0", 1, Gives.ONE)

    def add(self, count: int, columns: list[Column], slots: bytes, stored: Column) -> Column:
        self.call.count, row_slots = count, indexes(slots)
        accumulators = self._decode(stored, lambda slot: row_slots.index(slot) if slot in row_slots else NO_ROW)
        self._add(accumulators, row_slots, self._reader.read(columns, count), None, None)
        return self._encode(accumulators, lambda slot: row_slots.index(slot) if row_slots.count(slot) == 1 else NO_ROW)

    def merge(self, parts: Column, targets: bytes, count: int) -> Column:
        call, each_target = self.call, indexes(targets)
        call.count, merged = count, [self._values.new() for _ in range(count)]
        for call.row, part in zip(each_target, self._decode(parts, each_target.__getitem__), strict=True):
            if self._merge(merged[call.row], part) is not None:
                raise TypeError("`merge` must change its accumulator in place, and return None")
        return self._encode(merged, int)

    def finish(self, stored: Column) -> list[Column]:
        self.call.count = len(stored[1]) // 4 - 1
        columns = [start() for start in self._writer.emitted.starts.values()]
        self._finish(None, None, [self._decode(stored, int)], None, columns)
        self.call.row = NO_ROW
        return self._writer.write(columns, range(self.call.count))

    def _decode(self, stored: Column, row_of: Callable[[int], int]) -> list[Any]:
        try:
            return self._values.decode(self._values.split(stored))
        except RowError as error:
            raise RowError(row_of(error.row), str(error)) from None

    def _encode(self, accumulators: list[Any], row_of: Callable[[int], int]) -> Column:
        self.call.row = NO_ROW
        try:
            return binary_column(self._values.encode(accumulators))
        except RowError as error:
            raise RowError(row_of(error.row), str(error)) from None


module = Module(Aggregator)
Setup, Migrate = shared_exports(module)


class Aggregate:
    def add(self, count: int, columns: list[Column], slots: bytes, accumulators: Column) -> Column:
        return module.run(module.runner.add, count, columns, slots, accumulators)

    def merge(self, parts: Column, targets: bytes, count: int) -> Column:
        return module.run(module.runner.merge, parts, targets, count)

    def finish(self, accumulators: Column) -> list[Column]:
        return module.run(module.runner.finish, accumulators)
