"""A method is given bare values only where it cannot tell."""

import traceback
import unittest
from dataclasses import dataclass
from typing import Any

from wasmill_runtime.unbox import unbox


@dataclass(slots=True)
class Pair:
    a: int
    b: int = 7

    def total(self) -> int:
        return self.a + self.b


@dataclass
class Doubled:
    a: int
    b: int

    def __post_init__(self) -> None:
        self.a *= 2


class Methods:
    __offset = 10

    def plain(self, row: Any) -> Any:
        if row.a < 0:
            return None
        return Pair(sum(row.b for _ in range(2)) // row.a, b=row.a + self.__offset)

    def calls_a_method(self, row: Any) -> Any:
        return Pair(row.total(), 0)

    def returns_its_row(self, row: Any) -> Any:
        return row

    def changes_its_row(self, row: Any) -> Any:
        row.a += 1
        return Pair(row.a, row.b)

    def leaves_a_default(self, row: Any) -> Any:
        return Pair(row.a)

    def reorders_fields(self, row: Any) -> Any:
        return Pair(b=row.a, a=row.b)

    def shadows_its_row(self, row: Any) -> Any:
        return Pair(sum(row.a for row in [Pair(5)]), 0)

    def nests_a_function(self, row: Any) -> Any:
        return Pair(max([Pair(5)], key=lambda row: row.a).a, row.b)

    def looks_at_its_variables(self, row: Any) -> Any:
        return Pair(locals()["row"].a, 0)

    def has_a_hook(self, row: Any) -> Any:
        return Doubled(row.a, row.b)


class UnboxTest(unittest.TestCase):
    def test_results_are_the_same_and_only_what_is_safe_is_unboxed(self) -> None:
        for name, record, expected in [
            ("plain", Pair, (True, True)),
            ("calls_a_method", Pair, (False, True)),
            ("returns_its_row", Pair, (False, False)),
            ("changes_its_row", Pair, (False, True)),
            ("leaves_a_default", Pair, (True, False)),
            ("reorders_fields", Pair, (True, False)),
            ("shadows_its_row", Pair, (False, True)),
            ("nests_a_function", Pair, (False, False)),
            ("looks_at_its_variables", Pair, (False, False)),
            ("has_a_hook", Doubled, (False, False)),
        ]:
            with self.subTest(name):
                written = getattr(Methods(), name)
                method, takes, gives = unbox(written, 0, record, record)
                self.assertEqual((takes, gives), expected)
                result = method(2, 3) if takes else method(record(2, 3))
                self.assertEqual(record(*result) if gives else result, written(record(2, 3)))

    def test_a_traceback_has_the_authors_line(self) -> None:
        method = unbox(Methods().plain, 0, Pair, Pair).method
        self.assertIsNone(method(-1, 0))
        try:
            method(0, 0)
        except ZeroDivisionError:
            self.assertIn("in plain\n    return Pair(sum(row.b", traceback.format_exc())
        else:
            self.fail("it did not divide")
