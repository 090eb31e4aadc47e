"""The bytes of stored values and of map keys, which are the same in every language."""

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from ._hints import Field, Hint, NoneType, fields_of, is_record, parse
from ._layout import Layout
from ._types import MICROSECOND, DecimalType, Refusal, to_date, to_datetime, to_days, to_micros

_INTEGERS = {f"{sign}{8 * size}": (size, sign == "i") for sign in "iu" for size in (1, 2, 4, 8, 16)}
_COUNT = struct.Struct("<I")
_SIGN_BIT = 1 << 63
_ALL_BITS = (1 << 64) - 1


class Codec(NamedTuple):
    encode: Callable[[Any], bytes]
    read: Callable[[bytes, int], tuple[Any, int]]
    """Gives the value at a position, and the position after it."""
    layout: Layout
    name: str = ""

    def decode(self, data: bytes) -> Any:
        try:
            value, end = self.read(data, 0)
            if end == len(data):
                return value
        except (struct.error, UnicodeDecodeError, EOFError):
            pass
        advice = "when a state's type changes, raise its version and migrate"
        raise ValueError(f"a stored value of {len(data)} bytes is not a {self.name}; {advice}")


def value_codec(hint: Hint) -> Codec:
    return _codec(hint, False, ())._replace(name=str(hint))


def key_codec(hint: Hint) -> Codec:
    """Keys sort as their bytes do."""
    return _codec(hint, True, ())._replace(name=str(hint))


def _codec(hint: Hint, is_key: bool, within: tuple[Any, ...]) -> Codec:
    base, arguments = hint.base, hint.arguments

    def inner(annotation: Any) -> Codec:
        return _codec(parse(annotation), is_key, within)

    if hint.nullable:
        return _optional(_codec(hint._replace(nullable=False), is_key, within))
    if base is NoneType:
        return Codec(lambda _: b"", lambda _, at: (None, at), Layout("tuple", ()))
    if base is bool:
        return Codec(lambda value: b"\1" if _checked(value, bool) else b"\0", _flag, Layout("bool"))
    if base is date:
        return _called("date", _through(_integer(4, True, is_key), to_days, to_date))
    if base is int and hint.label == "date":
        return _called("date", _integer(4, True, is_key))
    if base is int:
        whole = _integer(*_INTEGERS.get(hint.label or "", (8, True)), is_key)
        return _called("timestamp", whole) if hint.label == "timestamp" else whole
    if base is float:
        return _float_key() if is_key else _float("<f" if hint.label == "f32" else "<d")
    if base is datetime:
        return _called("timestamp", _through(_integer(8, True, is_key), to_micros, to_datetime))
    if base is timedelta:
        micros = _through(_integer(8, True, is_key), lambda span: span // MICROSECOND, MICROSECOND.__mul__)
        return _called("duration", micros)
    if base is Decimal:
        digits = DecimalType.parse(hint.label)
        units = _through(_integer(16, True, is_key), digits.to_units, digits.from_units)
        return _called(f"decimal({digits.precision},{digits.scale})", units)
    if base in (bytes, str):
        raw = Codec(_escape, _unescape, Layout("bytes")) if is_key else Codec(_counted, _read_counted, Layout("bytes"))
        text = _through(raw, lambda text: _checked(text, str).encode(), bytes.decode)
        return raw if base is bytes else _called("json" if hint.label == "json" else "string", text)
    if base is tuple and arguments and ... not in arguments:
        return _tuple([inner(part) for part in arguments])
    if base in within:
        raise Refusal(f"{hint} contains itself, so it cannot be stored")
    if is_record(base):
        return _record(base, [_codec(field.hint, is_key, (*within, base)) for field in fields_of(base)])
    if arguments and not is_key:
        if base in (list, tuple):
            return _through(_items(inner(arguments[0])), lambda items: items, base)
        # In the order of their keys, so that equal values have equal bytes.
        if base in (set, frozenset):
            order = key_codec(parse(arguments[0])).encode
            return _called("set", _through(_items(inner(arguments[0])), lambda items: sorted(items, key=order), base))
        if base is dict:
            order, pair = key_codec(parse(arguments[0])).encode, _tuple([inner(part) for part in arguments])
            pairs = _items(pair)._replace(layout=Layout("map", pair.layout.parts))
            return _through(pairs, lambda table: [(key, table[key]) for key in sorted(table, key=order)], dict)
    raise Refusal(f"the type {hint} cannot be {'a key' if is_key else 'stored'}")


def _called(word: str, codec: Codec) -> Codec:
    """The same bytes, with another meaning."""
    return codec._replace(layout=codec.layout._replace(word=word))


def _checked(value: Any, wanted: type) -> Any:
    if not isinstance(value, wanted):
        raise TypeError(f"{wanted.__name__} is wanted, not {type(value).__name__}")
    return value


def _take(data: bytes, at: int, size: int) -> bytes:
    if at + size > len(data):
        raise EOFError
    return data[at : at + size]


def _flag(data: bytes, at: int) -> tuple[bool, int]:
    (byte,) = _take(data, at, 1)
    if byte > 1:
        raise EOFError
    return byte == 1, at + 1


def _integer(size: int, signed: bool, is_key: bool) -> Codec:
    least = -(1 << 8 * size - 1) if signed else 0
    end, word = least + (1 << 8 * size), f"{'' if signed else 'u'}int{8 * size}"

    def encode(value: int) -> bytes:
        if not least <= _checked(value, int) < end:
            raise OverflowError(f"the number overflows {word}")
        return (value - least).to_bytes(size) if is_key else value.to_bytes(size, "little", signed=signed)

    def read(data: bytes, at: int) -> tuple[int, int]:
        raw = _take(data, at, size)
        return int.from_bytes(raw) + least if is_key else int.from_bytes(raw, "little", signed=signed), at + size

    return Codec(encode, read, Layout(word))


def _float(code: str) -> Codec:
    packer = struct.Struct(code)
    layout = Layout(f"float{8 * packer.size}")
    return Codec(packer.pack, lambda data, at: (packer.unpack_from(data, at)[0], at + packer.size), layout)


def _float_key() -> Codec:
    def to_bits(value: float) -> int:
        bits = int.from_bytes(struct.pack(">d", value))
        return bits ^ (_ALL_BITS if bits & _SIGN_BIT else _SIGN_BIT)

    def from_bits(bits: int) -> Any:
        return struct.unpack(">d", (bits ^ (_SIGN_BIT if bits & _SIGN_BIT else _ALL_BITS)).to_bytes(8))[0]

    return _through(_float(">Q"), to_bits, from_bits)


def _counted(value: bytes) -> bytes:
    return _COUNT.pack(len(_checked(value, bytes))) + value


def _read_counted(data: bytes, at: int) -> tuple[bytes, int]:
    (size,) = _COUNT.unpack_from(data, at)
    return _take(data, at + 4, size), at + 4 + size


def _escape(value: bytes) -> bytes:
    _checked(value, bytes)
    return value.replace(b"\0", b"\0\xff") + b"\0\0"


def _unescape(data: bytes, at: int) -> tuple[bytes, int]:
    end = data.find(b"\0\0", at)
    if end < 0:
        raise EOFError
    return data[at:end].replace(b"\0\xff", b"\0"), end + 2


def _through(codec: Codec, store: Callable[[Any], Any], load: Callable[[Any], Any]) -> Codec:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        value, at = codec.read(data, at)
        return load(value), at

    return Codec(lambda value: codec.encode(store(value)), read, codec.layout)


def _optional(codec: Codec) -> Codec:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        present, at = _flag(data, at)
        return codec.read(data, at) if present else (None, at)

    layout = Layout("option", (codec.layout,))
    return Codec(lambda value: b"\0" if value is None else b"\1" + codec.encode(value), read, layout)


def _tuple(parts: Sequence[Codec]) -> Codec:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        values = []
        for part in parts:
            value, at = part.read(data, at)
            values.append(value)
        return tuple(values), at

    def encode(values: Any) -> bytes:
        return b"".join([part.encode(each) for part, each in zip(parts, values, strict=True)])

    return Codec(encode, read, Layout("tuple", tuple(part.layout for part in parts)))


def _record(record: Any, parts: Sequence[Codec]) -> Codec:
    names, read = [field.name for field in fields_of(record)], _tuple(parts).read

    def encode(value: Any) -> bytes:
        pieces = []
        for name, part in zip(names, parts, strict=True):
            try:
                pieces.append(part.encode(getattr(value, name)))
            except (TypeError, ValueError, ArithmeticError, struct.error) as error:
                raise ValueError(f"cannot store {record.__name__}.{name}: {error}") from None
        return b"".join(pieces)

    def read_record(data: bytes, at: int) -> tuple[Any, int]:
        values, at = read(data, at)
        return record(**dict(zip(names, values, strict=True))), at

    return Codec(encode, read_record, Layout("struct", tuple(map(_field_layout, fields_of(record), parts))))


def _field_layout(field: Field, codec: Codec) -> Layout:
    default = None if field.default is None else partial(_default_bytes, field.default, codec)
    return codec.layout._replace(name=field.name, default=default)


def _default_bytes(make: Callable[[], Any], codec: Codec) -> bytes | None:
    """None for a default that differs each time or cannot be stored. Neither is a fault until it is used."""
    try:
        first, second = codec.encode(make()), codec.encode(make())
    except Exception:  # noqa: BLE001
        return None
    return first if first == second else None


def _items(item: Codec) -> Codec:
    def read(data: bytes, at: int) -> tuple[list[Any], int]:
        (count,), items, at = _COUNT.unpack_from(data, at), [], at + 4
        for _ in range(count):
            value, at = item.read(data, at)
            items.append(value)
        return items, at

    layout = Layout("list", (item.layout,))
    return Codec(lambda items: _COUNT.pack(len(items)) + b"".join(map(item.encode, items)), read, layout)
