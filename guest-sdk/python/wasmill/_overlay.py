"""A call's writes to one map, laid over what the host stored before the call."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Protocol

# A scan asks for few entries at first, as many stop after one, and for more each time it runs out.
FIRST_PAGE_ENTRIES = 4
MAX_PAGE_ENTRIES = 1024

Entry = tuple[bytes, bytes]


class Stored(Protocol):
    """The host's maps, as they were when the call began."""

    def get(self, state: int, slot: int, key: bytes) -> bytes | None: ...

    def page(
        self, state: int, slot: int, start: bytes, end: bytes | None, reverse: bool, limit: int
    ) -> tuple[list[Entry], bool]:
        """The first entries of a range, and whether it has more."""


class Overlay:
    __slots__ = ("_fetched", "_floor", "_live", "_slot", "_state", "_stored", "cleared", "written")

    def __init__(self, stored: Stored, state: int, slot: int) -> None:
        self._stored, self._state, self._slot = stored, state, slot
        self.cleared = False
        self.written: dict[bytes, bytes | None] = {}
        self._fetched: dict[bytes, bytes | None] = {}
        # The written keys that have values, in order. Made by the first scan.
        self._live: list[bytes] | None = None
        # Every stored key below this is overwritten, so a queue's scans need not pass its removed entries again.
        self._floor = b""

    def get(self, key: bytes) -> bytes | None:
        if self.cleared or key in self.written:
            return self.written.get(key)
        if key not in self._fetched:
            self._fetched[key] = self._stored.get(self._state, self._slot, key)
        return self._fetched[key]

    def write(self, key: bytes, value: bytes | None) -> None:
        if self._live is not None and (self.written.get(key) is None) != (value is None):
            if value is None:
                del self._live[bisect_left(self._live, key)]
            else:
                insort(self._live, key)
        self.written[key] = value

    def clear(self) -> None:
        self.cleared, self.written, self._live = True, {}, None

    def scan(self, start: bytes, end: bytes | None, reverse: bool) -> Iterator[Entry]:
        """The map may be changed between steps."""
        stored = self._scan_stored(start, end, reverse)
        ahead: Entry | None = None
        while True:
            if ahead is None or self.cleared or ahead[0] in self.written:
                ahead = next(stored, None)
            entry = self._first_written(start, end, reverse)
            if ahead and (entry is None or (ahead[0] > entry[0]) == reverse):
                entry, ahead = ahead, None
            if entry is None:
                return
            start, end = (start, entry[0]) if reverse else (entry[0] + b"\0", end)
            yield entry

    def _first_written(self, start: bytes, end: bytes | None, reverse: bool) -> Entry | None:
        if self._live is None:
            self._live = sorted(key for key, value in self.written.items() if value is not None)
        low = bisect_left(self._live, start)
        high = len(self._live) if end is None else bisect_left(self._live, end)
        if low >= high:
            return None
        key = self._live[high - 1 if reverse else low]
        return key, self.written[key] or b""

    def _scan_stored(self, start: bytes, end: bytes | None, reverse: bool) -> Iterator[Entry]:
        """The stored entries that are not overwritten."""
        at_floor = not reverse and start <= self._floor
        start, limit, more = max(start, self._floor), FIRST_PAGE_ENTRIES, True
        while more and not self.cleared and (end is None or start < end):
            entries, more = self._stored.page(self._state, self._slot, start, end, reverse, limit)
            for key, value in entries:
                if self.cleared:
                    return
                start, end = (start, key) if reverse else (key + b"\0", end)
                if key not in self.written:
                    at_floor = False
                    yield key, value
                elif at_floor:
                    self._floor = start
            limit = min(limit * 4, MAX_PAGE_ENTRIES)
