"""Lists of Python values to and from Arrow's buffers, a whole column at a time."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

Column = list[bytes]

_BIT_DIGITS = bytes.maketrans(b"\0\1", b"01")


def pack(code: str, values: Sequence[Any]) -> bytes:
    # Wasm is little-endian, and struct's native mode is its fastest.
    return struct.pack(f"{len(values)}{code}", *values)


def indexes(buffer: bytes) -> list[int]:
    return memoryview(buffer).cast("I").tolist()


def integers(buffer: bytes) -> list[int]:
    return memoryview(buffer).cast("q").tolist()


def read_bits(buffer: bytes, count: int) -> list[bool]:
    digits = f"{int.from_bytes(buffer, 'little') | 1 << count:b}"
    return [digit == "1" for digit in digits[: -count - 1 : -1]]


def pack_bits(bits: Sequence[bool]) -> bytes:
    return int(b"0" + bytes(bits).translate(_BIT_DIGITS)[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")


def with_nulls(values: list[Any], validity: bytes) -> list[Any]:
    if not validity:
        return values
    return [value if valid else None for value, valid in zip(values, read_bits(validity, len(values)), strict=True)]


def read_binary(column: Column) -> list[bytes]:
    """What lies under a null is kept."""
    data = column[2]
    return [data[start:end] for start, end in pairwise(indexes(column[1]))]


def pack_binary(values: Sequence[bytes]) -> list[bytes]:
    data = b"".join(values)
    return [pack("I", list(accumulate(map(len, values), initial=0))), data]


def binary_column(values: Sequence[bytes | None]) -> Column:
    valid = [value is not None for value in values]
    return [b"" if all(valid) else pack_bits(valid), *pack_binary([value or b"" for value in values])]
