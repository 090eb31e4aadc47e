"""What the conformance suite cannot ask of every language: Python's own ways to go wrong."""

import re
import sys
import unittest
from collections.abc import Iterator
from dataclasses import dataclass, make_dataclass
from datetime import datetime
from decimal import Decimal
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from componentize_py_types import Err
from wit_world.exports import processor, setup
from wit_world.imports import types

from wasmill import Context, Json, Map, Picked, RowError, Setup
from wasmill_runtime.aggregate import Aggregator
from wasmill_runtime.buffers import binary_column, indexes, integers, pack, read_fixed
from wasmill_runtime.module import Module
from wasmill_runtime.operator import Operator

FIELDS = [types.Field("n", "int64")]
INPUT = setup.Input("input", FIELDS, FIELDS, [])


@dataclass
class Number:
    n: int = 0


@dataclass
class Numbers:
    n: list[int]


def start(factory: Any) -> Module[Operator]:
    module = Module(Operator)
    module.factory = factory
    module.start("{}", [INPUT])
    return module


def process(factory: Any, numbers: list[int], slots: list[int] | None = None) -> types.Effects:
    module, slots = start(factory), slots or [0] * len(numbers)
    keyed = types.Keyed(max(slots) + 1, pack("I", slots), [], [binary_column([None] * (max(slots) + 1))])
    batch = processor.Batch(len(numbers), [[b"", pack("q", numbers)]], b"", b"", keyed, types.Clocks(0, 0))
    return module.run(module.runner.process, 0, batch)


class OperatorTest(unittest.TestCase):
    def failure(self, factory: Any, numbers: list[int], slots: list[int] | None = None) -> Any:
        with self.assertRaises(Err) as caught:
            process(factory, numbers, slots)
        return caught.exception.value

    def test_a_value_that_its_column_cannot_hold_is_its_own_rows_error(self) -> None:
        cents = Annotated[Decimal, "decimal(3,2)"]
        cases: list[tuple[Any, Any, Any, str]] = [
            (int, 1, 2**63, "overflows int64"),
            (int, 1, 1.0, "cannot hold the float 1.0"),
            (int, 1, None, "lacks `| None`"),
            (int | None, None, "1", "cannot hold the str '1'"),
            (float, 1, "1", "cannot hold the str"),
            (bool, True, 1, "cannot hold the int 1"),
            (str, "", b"", "cannot hold the bytes"),
            (Json, "1", "\ud800", "surrogates"),
            (bytes, b"", "", "cannot hold the str"),
            (datetime | None, None, datetime.fromisoformat("2030-01-01"), "needs a time zone"),
            (cents, Decimal("9.990"), Decimal(10), "out of range"),
            (cents, Decimal(0), Decimal("0.001"), "more than 2 decimal places"),
            (cents, Decimal(0), Decimal("NaN"), "out of range"),
        ]
        for annotation, good, bad, problem in cases:
            with self.subTest(problem):
                failure = self.failure(giving(annotation, [good, bad]), [-1, 0, -1, 1, 0])
                self.assertEqual(failure.row, 3)
                self.assertRegex(failure.message, f'^column "out" .*{re.escape(problem)}')

    def test_a_returned_state_is_copied_before_the_next_row_changes_it(self) -> None:
        effects = process(Sum, [1, 2, 5, -5], [0, 0, 1, 1])
        self.assertEqual(integers(effects.outputs[0].columns[0][1]), [1, 3, 5, 0])
        self.assertEqual((indexes(effects.values[0].slots), integers(effects.values[0].values[2])), ([0], [3]))

    def test_state_that_cannot_be_stored_blames_a_row_only_if_it_is_the_keys_only_one(self) -> None:
        class Doubles:
            def process(self, row: Number, state: Number) -> None:
                state.n += 2 * row.n

        for slots, row in (([0, 1], 1), ([0, 0], None)):
            failure = self.failure(Doubles, [1, 2**62], slots)
            self.assertEqual((failure.row, failure.message), (row, "cannot store Number.n: the number overflows int64"))

    def test_state_of_a_fixed_size_is_read_in_runs_only_if_every_value_has_that_size(self) -> None:
        for count in range(6):
            for values in product([None, b"a", b"bc", b"de", b"fgh"], repeat=count):
                filled = [value or b"--" for value in values]
                fits = all(len(value) == 2 for value in filled)
                self.assertEqual(read_fixed(binary_column(values), b"--"), filled if fits else None)

    def test_the_column_api_checks_its_result_and_may_blame_a_row(self) -> None:
        class Odd:
            def process_columns(self, given: Numbers) -> Picked[Numbers]:
                if 13 in given.n:
                    raise RowError(given.n.index(13), "unlucky")
                return Picked(given.n, Numbers([7]))

        for numbers, row, problem in (
            ([0, 13], 1, "unlucky"),
            ([-1], None, "picked"),
            ([0, 0], None, "1 values for 2"),
        ):
            failure = self.failure(Odd, numbers)
            self.assertEqual(failure.row, row)
            self.assertIn(problem, failure.message)

    def test_wrong_declarations_refuse_the_job(self) -> None:
        class Unannotated:
            def process(self, row) -> None: ...  # type: ignore[no-untyped-def]

        class Immutable:
            def process(self, row: Number, state: int) -> None: ...

        class WrongType:
            def process(self, row: Numbers) -> None: ...

        class Yields:
            def process(self, row: Number, cx: Context) -> Any:
                yield row

        class Untyped(Sum):
            def __init__(self, setup: Setup) -> None:
                self.items: Map[str, int] = Map(setup, "items")

        for factory, problem in (
            (Unannotated, "needs an annotation for `row`"),
            (Immutable, "changed in place"),
            (WrongType, 'column "n" is int64, but the operator reads it as list'),
            (Yields, "annotated as an Iterator"),
            (Untyped, "needs its types"),
            (Number, "has no method `process`"),
        ):
            with self.assertRaises(Err) as caught:
                start(factory)
            self.assertIn(problem, caught.exception.value)

    def test_the_manuals_examples_open(self) -> None:
        manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
        columns = {"value": "int64", "user": "string", "temp": "float64"}
        source = setup.Input("input", [types.Field(*column) for column in columns.items()], FIELDS, ["event-time"])
        reads = []
        for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
            example = sys.modules["example"] = ModuleType("example")
            exec(code, vars(example))  # noqa: S102
            factory = list(vars(example).values())[-1]
            module: Module[Any] = Module(Aggregator if hasattr(factory, "merge") else Operator)
            module.factory = factory
            reads += module.start('{"column": "value"}', [source]).manifest.reads
        self.assertEqual(reads, [["value"], [], ["user"], ["temp"]])


class Sum:
    def process(self, row: Number, state: Number) -> Number:
        state.n += row.n
        return state


def giving(annotation: Any, values: list[Any]) -> type:
    """An operator that gives the value which each row's number picks, and drops rows with a negative one."""
    result = make_dataclass("Result", [("out", annotation)])

    class Gives:
        def __init__(self, setup: Setup) -> None:
            setup.output(result)

        def process(self, row: Number) -> Iterator[Any]:
            if row.n >= 0:
                yield result(values[row.n])

    return Gives
