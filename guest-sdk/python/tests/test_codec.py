"""Stored bytes, which other languages must be able to read, and config."""

import unittest
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from wasmill._codec import key_codec, value_codec
from wasmill._config import convert
from wasmill._hints import parse
from wasmill._types import Refusal


@dataclass
class Pair:
    name: str
    size: Annotated[int, "u16"] | None


@dataclass
class Config:
    max_gap: timedelta
    mode: Literal["a", "b"] = "a"
    above: float | int = 0
    pairs: list[Pair] = field(default_factory=list)


VALUES: list[tuple[Any, Any, str]] = [
    (int, -2, "feffffffffffffff"),
    (Annotated[float, "f32"], 1.0, "0000803f"),
    (Pair, Pair("é", 258), "02000000c3a9 010201"),
    (Pair, Pair("", None), "00000000 00"),
    (tuple[bool, bytes], (True, b"\0"), "01 0100000000"),
    (set[Annotated[int, "i8"]], {3, -1}, "02000000 ff03"),
    (dict[str, bool], {"b": True, "a": False}, "02000000 010000006100 010000006201"),
    (datetime, datetime(1970, 1, 1, microsecond=1, tzinfo=UTC), "0100000000000000"),
    (Annotated[Decimal, "decimal(5,2)"], Decimal("-0.01"), "ff" * 16),
]
RISING_KEYS: list[tuple[Any, list[Any]]] = [
    (int, [-(2**63), -1, 0, 255, 256, 2**63 - 1]),
    (float, [float("-inf"), -1.5, -1e-300, 0.0, 2.0, float("inf")]),
    (tuple[str, int | None], [("", 5), ("\0", None), ("\0", -1), ("\0\0", 0), ("a", 9), ("a\0", 0), ("é", 0)]),
]


class CodecTest(unittest.TestCase):
    def test_values_have_the_documented_bytes_and_no_others(self) -> None:
        for annotation, value, digits in VALUES:
            codec, stored = value_codec(parse(annotation)), bytes.fromhex(digits)
            self.assertEqual((codec.encode(value), codec.decode(stored)), (stored, value))
            for damaged in (stored[:-1], stored + b"\0"):
                self.assertRaisesRegex(ValueError, "raise its version", codec.decode, damaged)

    def test_keys_sort_as_their_bytes(self) -> None:
        for annotation, keys in RISING_KEYS:
            codec = key_codec(parse(annotation))
            self.assertEqual([codec.decode(key) for key in sorted(map(codec.encode, keys))], keys)
        self.assertEqual(key_codec(parse(tuple[str, int])).encode(("\0", 1)).hex(), "00ff00008000000000000001")

    def test_config_is_converted(self) -> None:
        config = convert({"max-gap": "1h 1.5s", "above": 2**60 + 1, "pairs": [{"name": "x", "size": 1}]}, parse(Config))
        self.assertEqual(config, Config(timedelta(seconds=3601.5), "a", 2**60 + 1, [Pair("x", 1)]))

    def test_bad_config_is_refused_by_key_without_its_value(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"max-gap": "0.5us"}, '"max-gap" must be a duration'),
            ({"max-gap": "1s secret"}, '"max-gap" must be a duration'),
            ({"mode": "secret"}, '"mode" must be one of "a", "b"'),
            ({"above": True}, '"above" must be a number or a whole number'),
            ({"pairs": [{"size": 1}]}, '"pairs[0].name" is missing'),
            ({"other": "secret"}, '"other" is unknown'),
        ]
        for table, problem in cases:
            with self.assertRaises(Refusal) as caught:
                convert({"max-gap": "1s"} | table, parse(Config))
            self.assertIn(problem, str(caught.exception))
            self.assertNotIn("secret", str(caught.exception))
