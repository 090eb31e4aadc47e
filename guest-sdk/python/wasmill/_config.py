"""Checks a step's config against a dataclass."""

import re
import types
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

from ._hints import Hint, fields_of, is_record, listed, parse
from ._types import INT64, Refusal

_UNIT_MICROS = {"us": 1, "ms": 1000, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": 86_400 * 10**6}
_DURATION_PART = re.compile(r"(\d+)(?:\.(\d*))?\s*(us|ms|s|m|h|d)\s*", re.ASCII)
_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a table",
    Decimal: 'a number, as in "0.10"',
    date: 'a date, as in "2030-01-31"',
    datetime: 'a time with its zone, as in "2030-01-31T12:00:00Z"',
    timedelta: 'a duration of whole microseconds: a number and a unit (us, ms, s, m, h or d), as in "1h30m"',
}


def convert(value: Any, hint: Hint, path: str = "") -> Any:
    """No message quotes a value, as it may be a secret."""
    base = hint.base
    if base is object or (value is None and hint.nullable):
        return value
    if is_record(base) and isinstance(value, dict):
        return _record(value, base, path)
    if base is list and isinstance(value, list):
        item = parse(hint.arguments[0] if hint.arguments else object)
        return [convert(each, item, f"{path}[{index}]") for index, each in enumerate(value)]
    if base is dict and isinstance(value, dict):
        item = parse(hint.arguments[1] if hint.arguments else object)
        return {key: convert(each, item, _join(path, key)) for key, each in value.items()}
    if base is types.UnionType:
        # An int stays one where a float would also do.
        for choice in sorted(map(parse, hint.arguments), key=lambda choice: choice.base is not type(value)):
            try:
                return convert(value, choice, path)
            except Refusal:
                continue
    try:
        return _scalar(value, hint)
    except (ValueError, ArithmeticError):
        raise Refusal(f'config key "{path}" must be {_wanted(hint)}') from None


def _scalar(value: Any, hint: Hint) -> Any:
    base, given = hint.base, type(value)
    if base is given or (base is Literal and any(type(each) is given and each == value for each in hint.arguments)):
        return value
    if base is float and given is int:
        return float(value)
    if base is Decimal and given in (int, float, str):
        return Decimal(str(value))
    if base is timedelta and given is str:
        return _duration(value)
    if base is date and given is str:
        return date.fromisoformat(value)
    if base is datetime and given is str and (time := datetime.fromisoformat(value)).tzinfo:
        return time
    if isinstance(base, type) and issubclass(base, Enum):
        return base(value)
    raise ValueError


def _wanted(hint: Hint) -> str:
    if hint.base is types.UnionType:
        return " or ".join(_wanted(parse(choice)) for choice in hint.arguments)
    if hint.base is Literal:
        return f"one of {listed(hint.arguments)}"
    if isinstance(hint.base, type) and issubclass(hint.base, Enum):
        return f"one of {listed(member.value for member in hint.base)}"
    return _WANTED.get(dict if is_record(hint.base) else hint.base, f"a {hint}, which a config cannot hold")


def _record(table: dict[str, Any], record: Any, path: str) -> Any:
    fields = {field.name.replace("_", "-").rstrip("-"): field for field in fields_of(record)}
    values = {}
    for key, value in table.items():
        field = fields.get(key.replace("_", "-"))
        if field is None:
            raise Refusal(f'config key "{_join(path, key)}" is unknown; the operator takes {listed(fields)}')
        if field.name in values:
            raise Refusal(f'config key "{_join(path, key)}" is given twice')
        values[field.name] = convert(value, field.hint, _join(path, key))
    for key, field in fields.items():
        if field.name not in values and field.default is None:
            raise Refusal(f'config key "{_join(path, key)}" is missing')
    return record(**values)


def _duration(text: str) -> timedelta:
    text, position, micros = text.strip(), 0, 0
    while match := _DURATION_PART.match(text, position):
        whole, fraction, unit = match.groups("")
        part, rest = divmod(int(whole + fraction) * _UNIT_MICROS[unit], 10 ** len(fraction))
        position, micros = match.end(), micros + part
        if rest or micros not in INT64:
            break
        if position == len(text):
            return timedelta(microseconds=micros)
    raise ValueError


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
