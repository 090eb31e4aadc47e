"""Write wasmill operators in Python.

An operator is a class with annotated methods: `process` for each row, and `on_timer` if it sets timers. Their
annotations say which columns it reads, what it stores for each key and what it gives. `wasmill build` bundles the
binary's own copy of this package; the one in a project serves editors, type checkers and unit tests.
"""

from ._call import Batch, Context, Counter, Gauge, Timer
from ._collections import BroadcastMap, List, Map, Set
from ._output import Output
from ._setup import Input, Setup, on_input
from ._types import Change, Clock, Days, Json, Picked, RowError, Timestamp

__all__ = [
    "Batch",
    "BroadcastMap",
    "Change",
    "Clock",
    "Context",
    "Counter",
    "Days",
    "Gauge",
    "Input",
    "Json",
    "List",
    "Map",
    "Output",
    "Picked",
    "RowError",
    "Set",
    "Setup",
    "Timer",
    "Timestamp",
    "on_input",
]
