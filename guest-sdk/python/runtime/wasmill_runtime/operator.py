"""Runs an operator over rows and timers."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from typing import Any

from wit_world.exports import processor, timers
from wit_world.exports import setup as wire
from wit_world.imports import types

from wasmill import Batch, Context, Input, Timer
from wasmill._call import NO_ROW
from wasmill._codec import value_codec
from wasmill._hints import Hint, NoneType, fields_of, listed, parse
from wasmill._setup import INPUT_MARK, Declared
from wasmill._types import Clock, Refusal, RowError

from . import effects
from .buffers import indexes, integers, read_binary
from .columns import Reader
from .generate import construction, numbered
from .manifest import RowReader, RowWriter, States, check_bindings
from .methods import Gives, Signature, row_loop, signature_of
from .module import Module, shared_exports
from .values import Values

# Takes a list for each field of the input. Gives the main output's parents, and a list for each of its fields.
Handler = Callable[[list[list[Any]]], tuple[Sequence[int], Sequence[Sequence[Any]]]]


class Operator:
    def __init__(self, instance: Any, declared: Declared, inputs: Sequence[Input]) -> None:
        self.call, self._inputs = declared.call, inputs
        on_columns, on_timer = hasattr(instance, "process_columns"), getattr(instance, "on_timer", None)
        if on_columns and (on_timer or hasattr(instance, "process") or len(inputs) > 1):
            raise Refusal("an operator with `process_columns` has one input, and neither `process` nor `on_timer`")
        methods = [instance.process_columns] if on_columns else _methods_for(instance, inputs)
        signatures = [signature_of(method, on_columns) for method in methods]
        timer = signature_of(on_timer) if on_timer else None
        every_signature = [*signatures, timer] if timer else signatures

        state = _agreed("state", [signature.state for signature in every_signature])
        self._values = Values(state) if state else None
        self.states = States(declared, self._values)
        traits = declared.traits | ({"sets-timers", "groups-timers"} if timer else set())
        _check_inputs(inputs, signatures, traits, self.states)

        self._main = main = declared.outputs[0]
        self._emits_to_main = main.record is not None
        records = [main.record, *(signature.output for signature in every_signature)]
        main.record = (_agreed("main output", [record and Hint(record) for record in records]) or Hint(NoneType)).base
        keeps = _default_keeps(inputs, timer is not None)
        self._writers = [RowWriter(each, keeps, on_columns and each is main) for each in declared.outputs]

        rows = [declared.row or signature.item.base for signature in signatures]
        check_bindings(declared, rows)
        self._readers = [RowReader(row, each, declared.bindings, on_columns) for row, each in zip(rows, inputs)]
        key = next((each.key for each in inputs if each.key), {}) if "reads-key" in traits else {}
        self._key = [Reader(name, kind, parse(object)) for name, kind in key.items()]
        make_handler = self._on_columns if on_columns else self._on_rows
        self._handlers = [make_handler(*each) for each in zip(methods, signatures, rows, strict=True)]
        if timer:
            if timer.item.base is not Timer:
                raise Refusal(f"{timer.name} must take a Timer first")
            self.call.tags = value_codec(parse(timer.item.arguments[0] if timer.item.arguments else None))
            item = "Timer(value0, value1, tag(value2))"
            self._on_timers = self._loop(on_timer, timer, item, 3, Timer=Timer, tag=self.call.tags.decode)

        self.call.new_state = self._values.new if self._values else None
        self.call.has_event_time = any(each.has_event_time and not each.is_broadcast for each in inputs)
        self.manifest = wire.Manifest(
            reads=[reader.names for reader in self._readers],
            outputs=[writer.declaration for writer in self._writers],
            states=self.states.declarations,
            traits=sorted(traits),
        )

    def _on_rows(self, method: Any, signature: Signature, row: Any) -> Handler:
        count = len(fields_of(row))
        return self._loop(method, signature, construction(row, "Row", numbered("value", count)), count, Row=row)

    def _loop(self, method: Any, signature: Signature, item: str, input_count: int, **names: Any) -> Handler:
        call, main = self.call, self._main
        one_each = signature.gives is Gives.ONE and not self._emits_to_main
        names |= {"call": call, "context": Context(call), "method": method}
        loop = row_loop(signature, item, input_count, main.record, not one_each, **names)

        def handle(inputs: list[list[Any]]) -> tuple[Sequence[int], Sequence[Sequence[Any]]]:
            columns = list(main.columns.values())
            loop(call.states, call.slots, inputs, main.parents, columns)
            call.row = NO_ROW
            return range(call.count) if one_each else main.parents, columns

        return handle

    def _on_columns(self, method: Any, signature: Signature, record: Any) -> Handler:
        call, names = self.call, [field.name for field in fields_of(record)]

        def handle(inputs: list[list[Any]]) -> tuple[Sequence[int], Sequence[Sequence[Any]]]:
            arguments = {"item": record(**dict(zip(names, inputs, strict=True))), "context": Batch(call)}
            if signature.state:
                states = call.states
                arguments["state"] = [states[slot] for slot in call.slots]
            result = method(*(arguments[role] for role in signature.roles))
            parents: Sequence[int] = range(call.count)
            if signature.gives is Gives.VERDICT:
                if len(result) != call.count:
                    raise ValueError(f"{signature.name} gave {len(result)} verdicts for {call.count} rows")
                return list(compress(parents, result)), []
            if signature.gives is Gives.PICKED:
                parents, result = list(result.rows), result.columns
                if parents and not 0 <= min(parents) <= max(parents) < call.count:
                    raise IndexError(f"{signature.name} picked a row that is not among its {call.count}")
            return parents, [getattr(result, name) for name in self._main.columns]

        return handle

    def process(self, index: int, batch: processor.Batch) -> types.Effects:
        call = self.call
        call.count, call.slots, call.changes = batch.count, indexes(batch.keyed.slots), batch.changes
        call.times, call.is_broadcast = integers(batch.times), self._inputs[index].is_broadcast
        inputs = self._readers[index].read(batch.columns, batch.count)
        return self._transact(self._handlers[index], inputs, batch.keyed, batch.clocks)

    def fire(self, due: timers.Due) -> types.Effects:
        call = self.call
        call.count, call.slots, call.times = due.count, indexes(due.keyed.slots), integers(due.times)
        clock: Clock = "processing" if due.processing_time else "event"
        inputs: list[list[Any]] = [[clock] * due.count, list(call.times), read_binary(due.tags)]
        return self._transact(self._on_timers, inputs, due.keyed, due.clocks)

    def _transact(
        self, handle: Handler, inputs: list[list[Any]], keyed: types.Keyed, clocks: types.Clocks
    ) -> types.Effects:
        call, values = self.call, self._values if keyed.count else None
        call.watermark, call.now, call.stored = clocks.watermark, clocks.now, effects.HostMaps()
        if self._key and keyed.count:
            call.key_of = self._keys(keyed)
        if values:
            before = values.split(keyed.values[0])
            try:
                call.states = values.decode(before)
            except RowError as error:
                raise RowError(call.slots.index(error.row), str(error)) from None
        try:
            outputs = [effects.rows(call, 0, self._writers[0], *handle(inputs))]
            for index, writer in enumerate(self._writers[1:], 1):
                if parents := writer.emitted.parents:
                    outputs.append(effects.rows(call, index, writer, parents, list(writer.emitted.columns.values())))
        finally:
            for writer in self._writers:
                writer.emitted.reset()
        writes = []
        if values:
            try:
                writes.append(types.ValueWrites(0, *values.changes(before, call.states, call.renewed)))
            except RowError as error:
                # Of a key's several rows any may have spoilt its state, and then the host has to search.
                row = call.slots.index(error.row) if call.slots.count(error.row) == 1 else NO_ROW
                raise RowError(row, str(error)) from None
        return types.Effects(outputs, writes, effects.map_writes(call), effects.timer_writes(call))

    def _keys(self, keyed: types.Keyed) -> Callable[[int], tuple[Any, ...]]:
        columns = [(key, key.raw(column, keyed.count)) for key, column in zip(self._key, keyed.keys, strict=True)]
        return cache(lambda slot: tuple(key.convert(values[slot]) for key, values in columns))


def _methods_for(instance: Any, inputs: Sequence[Input]) -> list[Any]:
    owner = type(instance)
    marks = {getattr(getattr(owner, name, None), INPUT_MARK, None): name for name in dir(owner)}
    marked = {mark: getattr(instance, name) for mark, name in marks.items() if mark is not None}
    fallback = getattr(instance, "process", None)
    if not marked and fallback is None:
        raise Refusal(f"{owner.__name__} has no method `process`; an aggregate is named `aggregate` in pyproject.toml")
    for name in marked:
        if not any(each.name == name for each in inputs):
            raise Refusal(f'input "{name}" is missing; under `inputs` the operator takes {listed(marked)}')
    for each in inputs:
        if each.name not in marked and fallback is None:
            raise Refusal(f'the operator has no input "{each.name}"; it takes {listed(marked)}')
    return [marked.get(each.name, fallback) for each in inputs]


def _agreed(what: str, hints: Sequence[Hint | None]) -> Hint | None:
    given = [hint for hint in hints if hint]
    for hint in given:
        if hint != given[0]:
            raise Refusal(f"the operator has two types for its {what}: {given[0]} and {hint}")
    return given[0] if given else None


def _check_inputs(inputs: Sequence[Input], signatures: Sequence[Signature], traits: set[str], states: States) -> None:
    is_keyed = traits & {"reads-key", "sets-timers"} or any(each.kind != "broadcast" for each in states.declarations)
    for each, signature in zip(inputs, signatures, strict=True):
        if each.is_broadcast:
            if signature.state:
                raise Refusal(f'input "{each.name}" is broadcast and has no key, so {signature.name} cannot take state')
        elif is_keyed and not each.key:
            raise Refusal(f'the operator is keyed, but input "{each.name}" has no key; add `key-by`')
        elif "reads-time" in traits and not each.has_event_time:
            advice = "set `event-time` on its source"
            raise Refusal(f'the operator needs event time, but input "{each.name}" has none; {advice}')


def _default_keeps(inputs: Sequence[Input], sets_timers: bool) -> str:
    if len(inputs) == 1 and not sets_timers:
        return "row"
    return "key" if all(each.key or each.is_broadcast for each in inputs) else "nothing"


module = Module(Operator)
Setup, Migrate = shared_exports(module)


class Processor:
    def process(self, input: int, batch: processor.Batch) -> types.Effects:
        return module.run(module.runner.process, input, batch)


class Timers:
    def fire(self, due: timers.Due) -> types.Effects:
        return module.run(module.runner.fire, due)
