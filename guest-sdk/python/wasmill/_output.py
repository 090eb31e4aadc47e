"""An output, and the rows that a call has emitted to it."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, TypedDict, TypeVar

from ._call import Call
from ._types import Change, to_micros

Row = TypeVar("Row")


class OutputOptions(TypedDict, total=False):
    keeps: Literal["row", "key", "nothing"]
    """What the host adds from each row's cause. By default the row; with timers or several inputs, the key if any."""
    primary_key: Sequence[str]
    """The columns that identify a row."""
    changes: Literal["insert-only", "changelog"]
    """Every row is an insert; or rows may set their kind. By default a row has the kind of its cause."""
    rename: Mapping[str, str]
    """Fields, and the columns that they are written to."""


class Emitted:
    """What an output was declared with, and holds in the present call."""

    def __init__(self, name: str, record: Any, options: OutputOptions) -> None:
        self.name, self.record, self.options = name, record, options
        # For each field, makes what its values are appended to. That of a list or a struct copies them.
        self.starts: dict[str, Callable[[], Any]] = {}
        self.reset()

    def reset(self) -> None:
        self.parents: list[int] = []
        self.columns: dict[str, list[Any]] = {name: start() for name, start in self.starts.items()}
        # By output row, for those that set their own.
        self.times: dict[int, int] = {}
        self.changes: dict[int, Change] = {}


class Output(Generic[Row]):
    """From `Setup.output` or `Setup.side_output`."""

    def __init__(self, call: Call, emitted: Emitted) -> None:
        self._call, self._emitted = call, emitted

    def emit(self, row: Row, *, time: datetime | int | None = None, change: Change | None = None) -> None:
        """Adds a row. Unless they are given, it has the event time and change kind of the row or timer in hand."""
        emitted, parent = self._emitted, self._call.current_row()
        if not isinstance(row, emitted.record):
            raise TypeError(f"the output takes {emitted.record.__name__}, not {type(row).__name__}")
        if change is not None and emitted.options.get("changes") != "changelog":
            raise ValueError('a row sets its change kind, but its output is not declared with changes="changelog"')
        kind = None if change is None else Change(change)
        if time is not None:
            emitted.times[len(emitted.parents)] = to_micros(time)
        if kind is not None:
            emitted.changes[len(emitted.parents)] = kind
        for name, column in emitted.columns.items():
            column.append(getattr(row, name))
        emitted.parents.append(parent)
