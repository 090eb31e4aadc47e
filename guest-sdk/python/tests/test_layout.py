"""The words in which states declare their layouts, which other languages must share."""

import unittest
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import count
from typing import Annotated, Any, NamedTuple

from test_operators import INPUT, Number, start

from wasmill import BroadcastMap, Days, Json, List, Map, Set, Setup, Timestamp
from wasmill._codec import key_codec, value_codec
from wasmill._hints import parse
from wasmill_runtime.aggregate import Aggregator
from wasmill_runtime.module import Module

Byte = Annotated[int, "u8"]


class Point(NamedTuple):
    x: Byte
    y: Byte = 7


@dataclass
class Start:
    size: Byte = 1
    corner: Point = field(default_factory=lambda: Point(2, 0))
    path: list[Point] = field(default_factory=list)


LAYOUTS: list[tuple[Any, str]] = [
    *((Annotated[int, f"i{bits}"], f"int{bits}") for bits in (8, 16, 32, 64, 128)),
    *((Annotated[int, f"u{bits}"], f"uint{bits}") for bits in (8, 16, 32, 64, 128)),
    (tuple[bool, int, float, Annotated[float, "f32"]], "tuple<bool, int64, float64, float32>"),
    (tuple[datetime, Timestamp, timedelta], "tuple<timestamp, timestamp, duration>"),
    (tuple[date, Days], "tuple<date, date>"),
    (Annotated[Decimal, "decimal(18, 2)"] | None, "option<decimal(18,2)>"),
    (tuple[str, Json, bytes], "tuple<string, json, bytes>"),
    (None, "tuple<>"),
    (tuple[int, ...], "list<int64>"),
    (dict[str, list[Timestamp | None]], "map<string, list<option<timestamp>>>"),
    (tuple[set[str], frozenset[int]], "tuple<set<string>, set<int64>>"),
    (make_dataclass("Empty", []), "struct<>"),
    (
        make_dataclass("Names", [(name, bool) for name in ("_A", "größe", "a·b")]),
        'struct<_A: bool, größe: bool, "a·b": bool>',
    ),
    (Start, "struct<size: uint8, corner: struct<x: uint8, y: uint8>, path: list<struct<x: uint8, y: uint8>>>"),
]


def entry_trait(annotation: Any) -> str:
    return value_codec(parse(annotation)).layout.trait(None)


class LayoutTest(unittest.TestCase):
    def test_every_type_has_a_layout(self) -> None:
        for annotation, layout in LAYOUTS:
            self.assertEqual(str(value_codec(parse(annotation)).layout), layout)

    def test_a_key_is_described_as_it_is_stored(self) -> None:
        layout = key_codec(parse(tuple[str, Annotated[float, "f32"], Timestamp | None])).layout
        self.assertEqual(str(layout), "tuple<string, float64, option<timestamp>>")

    def test_a_field_gives_its_default_unless_one_further_out_holds_it(self) -> None:
        self.assertEqual(
            entry_trait(Start),
            "layout:struct<size: uint8 = 0x01, corner: struct<x: uint8, y: uint8> = 0x0200, "
            "path: list<struct<x: uint8, y: uint8 = 0x07>>>",
        )

    def test_a_default_that_varies_cannot_be_stored_or_is_huge_is_left_out(self) -> None:
        for default in (field(default_factory=count(1).__next__), None, field(default_factory=lambda: 1 // 0)):
            self.assertEqual(entry_trait(make_dataclass("Entry", [("n", int, default)])), "layout:struct<n: int64>")
        self.assertEqual(entry_trait(make_dataclass("Entry", [("s", str, "a" * 2**19)])), "layout:struct<s: string>")

    def test_what_is_nested_too_deep_is_opaque(self) -> None:
        deep: Any = bool
        for depth in range(1, 34):
            deep = list.__class_getitem__(deep)
            if depth >= 32:
                self.assertEqual(
                    entry_trait(deep), f"layout:{'list<' * 32}{'bool' if depth == 32 else 'opaque'}{'>' * 32}"
                )

    def test_each_state_declares_its_layouts(self) -> None:
        def from_point(old: Point) -> Start:
            return Start(corner=old)

        class Stores:
            def __init__(self, setup: Setup) -> None:
                setup.state(version=3, also_reads=[2], migrates={1: from_point}, ttl=timedelta(1), ttl_clock="event")
                Map[Point, Point](setup, "map")
                Set[Timestamp](setup, "set")
                List[str](setup, "list")
                BroadcastMap[str, float](setup, "broadcast")

            def process(self, row: Number, state: Start) -> None: ...

        value = (
            "layout:struct<size: uint8, corner: struct<x: uint8, y: uint8>, "
            "path: list<struct<x: uint8, y: uint8 = 0x07>>> = 0x01020000000000"
        )
        self.assertEqual(
            [state.traits for state in start(Stores).runner.manifest.states],
            [
                [value, "layout-1:struct<x: uint8, y: uint8>", "event-time-ttl"],
                ["layout:struct<x: uint8, y: uint8 = 0x07>", "key-layout:struct<x: uint8, y: uint8>"],
                ["layout:tuple<>", "key-layout:timestamp"],
                ["layout:string", "key-layout:uint64"],
                ["layout:float64", "key-layout:string"],
            ],
        )

    def test_an_accumulator_declares_its_layout(self) -> None:
        class Sums:
            def add(self, total: Number, row: Number) -> None: ...

            def merge(self, total: Number, other: Number) -> None: ...

            def finish(self, total: Number) -> Number:
                return total

        module = Module(Aggregator)
        module.factory = Sums
        self.assertEqual(module.start("{}", [INPUT]).manifest.states[0].traits, ["layout:struct<n: int64>"])
