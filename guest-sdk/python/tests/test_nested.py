"""Dates, lists and structs, where Python has its own ways to name them and to get them wrong."""

import unittest
from collections.abc import Sequence
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypedDict

from componentize_py_types import Err
from test_operators import INPUT, Number, Numbers, giving, process

from wasmill import Days, Json, Setup
from wasmill._codec import key_codec
from wasmill._config import convert
from wasmill._hints import parse
from wasmill._types import Refusal
from wasmill_runtime.aggregate import Aggregator
from wasmill_runtime.buffers import Column, binary_column, indexes, integers, pack
from wasmill_runtime.columns import Fault
from wasmill_runtime.module import Module
from wasmill_runtime.nested_readers import reader_for
from wasmill_runtime.nested_writers import writer_for


class Point(NamedTuple):
    x: int
    on: date | None


Odd = TypedDict("Odd", {'a "b", <c>: é\\': Json, "__class__": tuple[bool, ...]})


@dataclass(kw_only=True)
class Line:
    price: Annotated[Decimal, "decimal(3,1)"]
    points: Sequence[Point | None]
    odd: Odd | None


@dataclass
class Pair:
    n: int
    m: int

    def __post_init__(self) -> None:
        assert self.n + self.m > 0


@dataclass
class Seen:
    numbers: list[int] = field(default_factory=list)


@dataclass
class Tree:
    children: list["Tree"]


def read(kind: str, annotation: Any, column: Column, count: int) -> list[Any]:
    return reader_for("c", kind, parse(annotation)).read(column, count)


class NestedTest(unittest.TestCase):
    def assert_fault(self, kind: str, annotation: Any, column: Column, count: int, row: int, start: str) -> None:
        with self.assertRaises(Fault) as caught:
            read(kind, annotation, column, count)
        self.assertEqual((caught.exception.row, caught.exception.message("c")[: len(start)]), (row, start))

    def test_values_come_back_as_they_were_written(self) -> None:
        odd: Odd = {'a "b", <c>: é\\': '"é"', "__class__": (True, False)}
        full = Line(price=Decimal("-99.9"), points=[Point(1, date.min), None, Point(2, None)], odd=odd)
        values = [[full, None, Line(price=Decimal(0), points=[], odd=None)], None, [], [*[None] * 6, full]]
        annotation = list[Line | None] | None
        writer = writer_for("c", parse(annotation))
        for count in range(len(values) + 1):
            self.assertEqual(read(writer.type, annotation, writer.write(values[:count]), count), values[:count])
        anything = read(writer.type, object, writer.write(values), len(values))[0][0]
        self.assertEqual(anything["points"], [{"x": 1, "on": date.min}, None, {"x": 2, "on": None}])

    def test_columns_have_the_boundarys_layout(self) -> None:
        writer = writer_for("c", parse(list[Point | None] | None))
        self.assertEqual(writer.type, "list<struct<x: int64, on: date>>")
        self.assertEqual(
            writer.write([[Point(7, date(1969, 12, 31)), None], None]),
            [b"\1", pack("I", [0, 2, 2]), b"\1", b"\1", pack("q", [7, 0]), b"\1", pack("i", [-1, 0])],
        )

    def test_fields_are_read_by_name_and_what_lies_under_a_null_is_ignored(self) -> None:
        kind = 'list<struct<"x\\\\": list<struct<d: decimal(4,1), s: string>>, m: int64, n: int64>>'
        skipped = [b"", bytes(20), b"", b"", b"", b"", bytes(4), b""]
        column = [b"\5", pack("I", [0, 1, 2, 4]), b"\x0b", *skipped, b"", pack("q", [1, 2, 3, 4])]
        column += [b"\x09", pack("q", [5, 6, 7, 8])]
        self.assertEqual(read(kind, list[Pair | None] | None, column, 3), [[Pair(5, 1)], None, [None, Pair(8, 4)]])
        self.assert_fault(kind, list[Pair | None], column, 3, 1, 'column "c" is null')
        self.assert_fault(kind, list[Pair] | None, column, 3, 2, 'column "c[0]" is null')
        column[-2] = b"\1"
        self.assert_fault(kind, list[Pair | None] | None, column, 3, 2, 'column "c[1].n" is null')

    def test_a_date_that_python_lacks_is_its_rows_error_unless_it_is_read_as_days(self) -> None:
        column = [b"\6", pack("I", [0, 1, 2, 4]), b"", pack("i", [-(2**31), 0, 1, 2**31 - 1])]
        self.assert_fault("list<date>", list[date] | None, column, 3, 2, 'column "c[1]": the date 2147483647 days')
        self.assertEqual(read("list<date>", list[Days] | None, column, 3), [None, [0], [1, 2**31 - 1]])

    def test_a_value_of_the_wrong_shape_is_its_own_rows_error_with_its_path(self) -> None:
        good: Odd = {'a "b", <c>: é\\': "1", "__class__": ()}
        cases: list[tuple[Any, Any, Any, str]] = [
            (list[str], [], "ab", "\"out\" is a list, and cannot hold the str 'ab'"),
            (list[int], (1,), None, '"out" is given None'),
            (list[list[int]], [[1]], [[], [1, 2**63]], '"out[1][1]" overflows int64'),
            (list[Point | None], [None], [None, Point(None, None)], '"out[1].x" is given None'),  # type: ignore[arg-type]
            (list[Point], [], [(1, None)], '"out[0]" is a struct, given as Point, and cannot hold the tuple'),
            (Odd | None, None, {"__class__": ()}, '"out" lacks the field "a "b"'),
            (Odd, good, {**good, "more": 1}, "\"out\" has no field 'more'"),
            (Odd | None, None, {**good, "__class__": None}, '"out.__class__" is given None'),
            (date, date.max, datetime(2030, 1, 1, tzinfo=UTC), "has no time of day"),
            (date, date.min, 5, '"out" is date, and cannot hold the int 5'),
            (Days, -(2**31), 2**31, '"out" overflows date'),
        ]
        for annotation, fine, bad, problem in cases:
            with self.subTest(problem), self.assertRaises(Err) as caught:
                process(giving(annotation, [fine, bad]), [-1, 0, -1, 1, 0])
            self.assertEqual(caught.exception.value.row, 3)
            self.assertIn(problem, caught.exception.value.message)

    def test_a_list_is_copied_before_the_next_row_changes_it(self) -> None:
        class Returns:
            def process(self, row: Number, seen: Seen) -> Seen:
                seen.numbers.append(row.n)
                return seen

        class Emits:
            def __init__(self, setup: Setup) -> None:
                self.out = setup.output(Seen)

            def process(self, row: Number, seen: Seen) -> None:
                seen.numbers.append(row.n)
                self.out.emit(seen)

        for factory in (Returns, Emits):
            column = process(factory, [1, 2, 3]).outputs[0].columns[0]
            self.assertEqual((indexes(column[1]), integers(column[3])), ([0, 1, 3, 6], [1, 1, 2, 1, 2, 3]))

    def test_whole_columns_and_aggregates_give_lists(self) -> None:
        ranges = make_dataclass("Ranges", [("below", list[list[int]])])

        class Whole:
            def __init__(self, setup: Setup) -> None:
                setup.output(ranges)

            def process_columns(self, given: Numbers) -> Any:
                return ranges([list(range(n)) for n in given.n])

        class Collects:
            def add(self, seen: Seen, row: Number) -> None:
                seen.numbers.extend(range(row.n))

            def merge(self, seen: Seen, other: Seen) -> None: ...

            def finish(self, seen: Seen) -> Seen:
                return seen

        expected = [[b"", pack("I", [0, 2, 2, 3]), b"", pack("q", [0, 1, 0])]]
        self.assertEqual(process(Whole, [2, 0, 1]).outputs[0].columns, expected)
        module = Module(Aggregator)
        module.factory = Collects
        runner = module.start("{}", [INPUT])
        stored = runner.add(3, [[b"", pack("q", [2, 0, 1])]], pack("I", range(3)), binary_column([None] * 3))
        self.assertEqual(runner.finish(stored), expected)

    def test_wrong_declarations_are_refused_with_their_path(self) -> None:
        for kind, annotation, problem in (
            ("list<struct<n: int64>>", list[Pair], 'field "m" of column "c[]", which has "n"'),
            ("struct<x: int64, on: list<date>>", Point, '"c.on" is list<date>, but the operator reads it as date'),
            ("struct<n: int64>", list[Number], "is struct<n: int64>, but the operator reads it as list"),
            ("struct<a: list<uuid>, n: int64>", Number, "holds a uuid"),
        ):
            with self.assertRaises(Refusal) as caught:
                reader_for("c", kind, parse(annotation))
            self.assertIn(problem, str(caught.exception))
        deepest: Any = int
        for _ in range(16):
            deepest = list.__class_getitem__(deepest)
        self.assertEqual(writer_for("c", parse(deepest)).type.count("list<"), 16)
        for given, problem in ((list[deepest], "16 deep"), (Tree, "16 deep"), (list[Any], "annotated as object")):
            with self.assertRaisesRegex(Refusal, problem):
                writer_for("c", parse(given))

    def test_a_date_may_be_in_a_key_or_the_config(self) -> None:
        self.assertEqual(key_codec(parse(date)).encode(date(1969, 12, 31)), b"\x7f\xff\xff\xff")
        self.assertEqual(convert("2024-02-29", parse(date)), date(2024, 2, 29))
        with self.assertRaisesRegex(Refusal, "must be a date"):
            convert("2023-02-29", parse(date))
