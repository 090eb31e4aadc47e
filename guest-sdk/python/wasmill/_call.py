"""The call in hand, and what an operator sees of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from ._codec import Codec
from ._overlay import Overlay, Stored
from ._types import Change, Clock, to_datetime, to_micros

Tag = TypeVar("Tag")

NO_ROW = -1
_PROCESSING_TIME, _DELETE = 1, 2
_DATETIME_MICROS = to_micros(datetime.min.replace(tzinfo=UTC)), to_micros(datetime.max.replace(tzinfo=UTC))


class Call:
    """One for each instance. The runtime fills it for each call, and collects what the operator left in it."""

    def __init__(self) -> None:
        self.tags: Codec | None = None
        self.new_state: Callable[[], Any] | None = None
        self.has_event_time = False
        self.reset()

    def reset(self) -> None:
        self.row = NO_ROW
        self.count = self.watermark = self.now = 0
        self.is_broadcast = False
        self.slots: Sequence[int] = ()
        self.times: Sequence[int] = ()
        self.changes = b""
        self.key_of: Callable[[int], tuple[Any, ...]] | None = None
        self.states: list[Any] = []
        self.renewed: set[int] = set()
        self.stored: Stored | None = None
        self.overlays: dict[tuple[int, int], Overlay] = {}
        # Slot, time, action and tag.
        self.timers: list[tuple[int, int, int, bytes]] = []
        self.counts: dict[str, int] = {}
        self.gauges: dict[str, float] = {}

    def current_row(self) -> int:
        if self.row == NO_ROW:
            raise RuntimeError("this needs a row or a timer, so it works only in `process` and `on_timer`")
        return self.row

    def slot(self) -> int:
        row = self.current_row()
        if not self.slots:
            raise RuntimeError("the row has no key, so it has no keyed state or timers")
        return self.slots[row]

    def overlay(self, state: int, slot: int) -> Overlay:
        overlay = self.overlays.get((state, slot))
        if overlay is None:
            if self.stored is None or not self.count:
                raise RuntimeError("a collection can be used only while an operator handles rows or timers")
            overlay = self.overlays[state, slot] = Overlay(self.stored, state, slot)
        return overlay

    def key(self, slot: int) -> tuple[Any, ...]:
        if self.key_of is None:
            raise RuntimeError("the key is not passed in; call `setup.reads_key()` in __init__")
        return self.key_of(slot)

    def event_times(self) -> Sequence[int]:
        if self.count and not self.times:
            raise RuntimeError("the row has no event time; check `event-time` and `setup.reads_time()`")
        return self.times


class _Clocks:
    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def watermark(self) -> datetime:
        """A row at or before this is late. It is `datetime.min` at first, and `datetime.max` once the input ends."""
        least, greatest = _DATETIME_MICROS
        return to_datetime(min(max(self._call.watermark, least), greatest))

    @property
    def watermark_us(self) -> int:
        """The watermark, in microseconds since 1970."""
        return self._call.watermark

    @property
    def now(self) -> datetime:
        """The wall clock when the batch began."""
        return to_datetime(self._call.now)

    @property
    def now_us(self) -> int:
        """`now`, in microseconds since 1970."""
        return self._call.now


class Context(_Clocks):
    """The row or timer in hand. A method gets it by having a parameter of this type."""

    @property
    def key(self) -> tuple[Any, ...]:
        """The columns of `key-by`. Needs `Setup.reads_key`."""
        return self._call.key(self._call.slot())

    @property
    def time(self) -> datetime:
        """The timer's time, or the row's event time, which needs `Setup.reads_time`."""
        return to_datetime(self.time_us)

    @property
    def time_us(self) -> int:
        """`time`, in microseconds since 1970."""
        return self._call.event_times()[self._call.current_row()]

    @property
    def change(self) -> Change:
        """The row's change kind."""
        changes = self._call.changes
        return Change(changes[self._call.current_row()]) if changes else Change.INSERT

    def set_timer(self, time: datetime | int, tag: object = None, *, clock: Clock = "event") -> None:
        """Has `on_timer` called for this key once `clock` reaches `time`. A key has one for each clock, time and tag."""
        self._write_timer(time, tag, clock, 0)

    def delete_timer(self, time: datetime | int, tag: object = None, *, clock: Clock = "event") -> None:
        """Deletes this key's timer of that clock, time and tag, if it has one."""
        self._write_timer(time, tag, clock, _DELETE)

    def clear_state(self) -> None:
        """Deletes the key's state. Later changes to the object that this method was given are not stored."""
        if self._call.new_state:
            self._call.states[self._call.slot()] = self._call.new_state()

    def renew_state(self) -> None:
        """Writes the key's state back even if it is unchanged, which restarts its time to live."""
        self._call.renewed.add(self._call.slot())

    def _write_timer(self, time: datetime | int, tag: object, clock: Clock, action: int) -> None:
        call = self._call
        if call.tags is None:
            raise RuntimeError("an operator that uses timers needs a method `on_timer`")
        if clock == "processing":
            action |= _PROCESSING_TIME
        elif clock != "event":
            raise ValueError('a clock is "event" or "processing"')
        elif not call.has_event_time:
            raise RuntimeError("an event-time timer needs event time; set `event-time` on the source")
        encoded = call.tags.encode(tag)
        if tag is not None and not encoded:
            raise TypeError("to use tags, give their type in `on_timer`, as in `timer: Timer[str]`")
        call.timers.append((call.slot(), to_micros(time), action, encoded))


class Batch(_Clocks):
    """The rows in hand. `process_columns` gets it by having a parameter of this type."""

    def __len__(self) -> int:
        return self._call.count

    def keys(self) -> list[tuple[Any, ...]]:
        """Each row's key. Needs `Setup.reads_key`."""
        return [self._call.key(slot) for slot in self._call.slots]

    def times_us(self) -> list[int]:
        """Each row's event time, in microseconds since 1970. Needs `Setup.reads_time`."""
        return list(self._call.event_times())

    def changes(self) -> list[Change]:
        """Each row's change kind."""
        return [Change(kind) for kind in self._call.changes] or [Change.INSERT] * len(self)


@dataclass(frozen=True, slots=True)
class Timer(Generic[Tag]):
    """A timer that is due. `Timer[None]` has no tag."""

    clock: Clock
    time_us: int
    tag: Tag

    @property
    def time(self) -> datetime:
        """The time that it was set for."""
        return to_datetime(self.time_us)


class Counter:
    """From `Setup.counter`. The host hears of it once for each batch, and only if every row succeeded."""

    def __init__(self, call: Call, name: str) -> None:
        self._call, self._name = call, name

    def add(self, amount: int = 1) -> None:
        if not isinstance(amount, int) or amount < 0:
            raise ValueError("a counter rises by a whole number that is not negative")
        counts = self._call.counts
        counts[self._name] = counts.get(self._name, 0) + amount


class Gauge:
    """From `Setup.gauge`. The host hears of a batch's last value, if every row succeeded."""

    def __init__(self, call: Call, name: str) -> None:
        self._call, self._name = call, name

    def set(self, value: float) -> None:
        self._call.gauges[self._name] = float(value)
