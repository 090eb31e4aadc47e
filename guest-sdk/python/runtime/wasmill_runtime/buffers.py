"""Lists of Python values to and from Arrow's buffers, a whole column at a time."""

import struct
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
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


def multiples(step: int, count: int) -> bytes:
    """0, `step` and so on, as u32."""
    return _multiples_table(step, count.bit_length())[: 4 * count]


@cache
def _multiples_table(step: int, count_bits: int) -> bytes:
    return pack("I", range(0, step << count_bits, step))


def _bit_digits(buffer: bytes, count: int) -> str:
    return f"{int.from_bytes(buffer, 'little') | 1 << count:b}"[: -count - 1 : -1]


def read_bits(buffer: bytes, count: int) -> list[bool]:
    return [digit == "1" for digit in _bit_digits(buffer, count)]


def read_fixed(column: Column, filler: bytes) -> list[bytes] | None:
    """Reads whole runs of values as long as `filler`, which stands for a null. `None` if one has another length."""
    validity, offsets, data = column
    width, count = len(filler), len(offsets) // 4 - 1
    runs = map(len, _bit_digits(validity, count).split("0")) if validity else [count]
    expected, pieces, row, seen = multiples(width, count + 1), [], 0, 0
    for run in runs:
        if offsets[4 * row : 4 * (row + run + 1)] != expected[4 * seen : 4 * (seen + run + 1)]:
            return None
        pieces.append(data[width * seen : width * (seen + run)])
        row, seen = row + run + 1, seen + run
    return list(chain.from_iterable(struct.iter_unpack(f"{width}s", filler.join(pieces))))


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
