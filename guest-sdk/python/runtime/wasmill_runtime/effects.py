"""Gathers what a call did, in the boundary's form; and reads the host's maps."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from wit_world.imports import maps, small_maps, types

from wasmill._call import Call
from wasmill._overlay import Entry
from wasmill._types import RowError

from .buffers import binary_column, indexes, pack, read_binary
from .manifest import RowWriter


class _SmallMaps:
    __slots__ = ("keys", "starts", "values", "whole")

    def __init__(self, state: int) -> None:
        entries = small_maps.read_all(state)
        self.whole, self.starts = entries.whole, indexes(entries.starts)
        self.keys, self.values = read_binary(entries.keys), read_binary(entries.values)


class HostMaps:
    """The host's maps during one call. A state's small ones cross together, at its first read."""

    def __init__(self) -> None:
        self._small: dict[int, _SmallMaps] = {}

    def _small_with(self, state: int, slot: int) -> _SmallMaps | None:
        small = self._small.get(state) or self._small.setdefault(state, _SmallMaps(state))
        return small if slot < len(small.whole) and small.whole[slot] else None

    def get(self, state: int, slot: int, key: bytes) -> bytes | None:
        if small := self._small_with(state, slot):
            end = small.starts[slot + 1]
            row = bisect_left(small.keys, key, small.starts[slot], end)
            return small.values[row] if row < end and small.keys[row] == key else None
        validity, _, value = maps.get(state, pack("I", [slot]), [b"", pack("I", [0, len(key)]), key])
        return None if validity and not validity[0] & 1 else value

    def page(
        self, state: int, slot: int, start: bytes, end: bytes | None, reverse: bool, limit: int
    ) -> tuple[list[Entry], bool]:
        if small := self._small_with(state, slot):
            last = small.starts[slot + 1]
            first = bisect_left(small.keys, start, small.starts[slot], last)
            last = last if end is None else bisect_left(small.keys, end, first, last)
            entries = list(zip(small.keys[first:last], small.values[first:last], strict=True))
            return entries[::-1] if reverse else entries, False
        (page,) = maps.range(state, [maps.Scan(slot, start, end, bool(reverse), limit)])
        return list(zip(read_binary(page.keys), read_binary(page.values), strict=True)), page.more


def rows(
    call: Call, index: int, writer: RowWriter, parents: Sequence[int], columns: Sequence[Sequence[Any]]
) -> types.Rows:
    """`parents` is a `range` only if each input row gave one row."""
    emitted, times, changes = writer.emitted, b"", b""
    if parents and writer.declaration.keeps == "key" and not call.slots:
        raise RowError(parents[0], "a row without a key cannot emit to an output that keeps the key")
    # Once one row sets its time or change kind, all must cross with one: the others take their parents'.
    if own := emitted.times:
        for row, parent in enumerate(parents):
            if row not in own:
                if not call.times:
                    raise RowError(parent, "only some rows set their time; set it on all, or call `setup.reads_time()`")
                own[row] = call.times[parent]
        times = pack("q", [own[row] for row in range(len(parents))])
    if emitted.changes:
        inherited = call.changes or bytes(call.count)
        changes = bytes([emitted.changes.get(row, inherited[parent]) for row, parent in enumerate(parents)])
    packed = b"" if isinstance(parents, range) else pack("I", parents)
    return types.Rows(index, len(parents), packed, writer.write(columns, parents), times, changes)


def map_writes(call: Call) -> list[types.MapWrites]:
    by_state: dict[int, list[tuple[int, bytes | None, bytes | None]]] = {}
    for (state, slot), overlay in call.overlays.items():
        writes = by_state.setdefault(state, [])
        if overlay.cleared:
            writes.append((slot, None, None))
        writes += [(slot, key, value) for key, value in overlay.written.items()]
    entries = []
    for state, writes in by_state.items():
        if writes:
            slots, keys, values = zip(*writes, strict=True)
            entries.append(types.MapWrites(state, pack("I", slots), binary_column(keys), binary_column(values)))
    return entries


def timer_writes(call: Call) -> types.TimerWrites | None:
    if not call.timers:
        return None
    slots, times, actions, tags = zip(*call.timers, strict=True)
    return types.TimerWrites(pack("I", slots), pack("q", times), bytes(actions), binary_column(tags))
