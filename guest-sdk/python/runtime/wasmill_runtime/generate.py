"""Writes functions for one operator's own types, so that a row costs no loop over fields and no test of options."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wasmill._hints import NoneType, fields_of

FILE_NAME = "<wasmill>"


def function(parameters: Iterable[str], body: Iterable[str], **names: Any) -> Callable[..., Any]:
    """The source is made of fixed text and the names of fields, never of config or data."""
    source = "\n    ".join([f"def generated({', '.join(parameters)}):", *body])
    exec(compile(source, FILE_NAME, "exec"), names)  # noqa: S102
    generated: Callable[..., Any] = names["generated"]
    return generated


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(count)]


def construction(record: Any, name: str, values: Sequence[str]) -> str:
    """An expression that makes a `record`, which goes by `name`."""
    if record is NoneType:
        return "None"
    pairs = list(zip(fields_of(record), values, strict=True))
    positional = [value for field, value in pairs if not field.keyword_only]
    keywords = [f"{field.name}={value}" for field, value in pairs if field.keyword_only]
    return f"{name}({', '.join(positional + keywords)})"
