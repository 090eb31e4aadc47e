"""Reads annotations."""

import dataclasses
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple

from ._types import Refusal

NoneType = type(None)


class Hint(NamedTuple):
    """An annotation, taken apart."""

    base: Any
    """A class; `object` for anything, and `types.UnionType` for a choice of `arguments`."""
    arguments: tuple[Any, ...] = ()
    label: str | None = None
    """The text in `Annotated`, such as "timestamp"."""
    nullable: bool = False

    def __str__(self) -> str:
        if self.base is types.UnionType:
            return " | ".join(str(parse(choice)) for choice in self.arguments)
        name = getattr(self.base, "__name__", str(self.base))
        return f"{name} ({self.label})" if self.label else name


class Field(NamedTuple):
    name: str
    hint: Hint
    keyword_only: bool = False
    default: Callable[[], Any] | None = None
    """Gives the field's default, if it has one."""


def parse(annotation: Any) -> Hint:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        hint = parse(arguments[0])
        return hint._replace(label=next((label for label in arguments[1:] if isinstance(label, str)), hint.label))
    if origin in (typing.Union, types.UnionType):
        choices = tuple(choice for choice in arguments if choice is not NoneType)
        hint = parse(choices[0]) if len(choices) == 1 else Hint(types.UnionType, choices)
        return hint._replace(nullable=hint.nullable or len(choices) < len(arguments))
    if isinstance(annotation, typing.NewType):
        return parse(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return parse(annotation.__value__)
    if annotation in (Any, object):
        return Hint(object, nullable=True)
    return Hint(NoneType if annotation is None else origin or annotation, arguments)


def is_record(base: Any) -> bool:
    """Whether it is a dataclass or a named tuple."""
    return isinstance(base, type) and (dataclasses.is_dataclass(base) or hasattr(base, "_field_defaults"))


@cache
def annotations_of(owner: Callable[..., Any]) -> dict[str, Hint]:
    try:
        annotations = typing.get_type_hints(owner, include_extras=True)
    except NameError as error:
        raise Refusal(f"cannot read the annotations of {owner.__qualname__}: {error}") from None
    return {name: parse(annotation) for name, annotation in annotations.items()}


@cache
def fields_of(record: Any) -> tuple[Field, ...]:
    """`None` is a record without fields."""
    if record is NoneType:
        return ()
    if not is_record(record):
        raise Refusal(f"{Hint(record)} must be a dataclass or a NamedTuple")
    hints = annotations_of(record)
    if not dataclasses.is_dataclass(record):
        defaults = {name: _constant(value) for name, value in record._field_defaults.items()}
        return tuple(Field(name, hints[name], False, defaults.get(name)) for name in record._fields)
    fields = []
    for field in dataclasses.fields(record):
        if not field.init:
            raise Refusal(f"{Hint(record)}.{field.name} has init=False, so wasmill cannot set it")
        factory = None if field.default_factory is dataclasses.MISSING else field.default_factory
        default = factory if field.default is dataclasses.MISSING else _constant(field.default)
        fields.append(Field(field.name, hints[field.name], field.kw_only is True, default))
    return tuple(fields)


def members_of(base: Any) -> dict[str, Hint]:
    """The fields of what can stand for a struct: a dataclass, a named tuple or a `TypedDict`. Others have none."""
    if typing.is_typeddict(base):
        return annotations_of(base)
    return {field.name: field.hint for field in fields_of(base)} if is_record(base) else {}


def item_hint(hint: Hint) -> Hint | None:
    """The items of what can stand for a list."""
    if hint.base in (list, Sequence) or (hint.base is tuple and ... in hint.arguments):
        return parse(hint.arguments[0] if hint.arguments else object)
    return None


def choices_of(hint: Hint) -> list[Hint]:
    return list(map(parse, hint.arguments)) if hint.base is types.UnionType else [hint]


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"
