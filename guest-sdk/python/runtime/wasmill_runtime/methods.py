"""Reads the signatures of an operator's methods, and writes the loop that calls one for each row."""

import inspect
from collections import abc
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from wasmill import Batch, Context, Picked
from wasmill._hints import Hint, NoneType, annotations_of, fields_of, is_record, parse
from wasmill._types import Refusal

from .generate import function, indented, numbered
from .unbox import unbox

_MANY = (abc.Iterator, abc.Iterable, abc.Generator, abc.Sequence, list)


class Gives(Enum):
    """What a method returns."""

    NOTHING = auto()
    VERDICT = auto()
    ONE = auto()
    AT_MOST_ONE = auto()
    MANY = auto()
    PICKED = auto()


class Signature(NamedTuple):
    name: str
    roles: tuple[str, ...]
    """What each parameter is: "item" (the row, columns or timer), "state" or "context"."""
    item: Hint
    state: Hint | None
    gives: Gives
    output: Any
    """The dataclass of the rows that it returns, if it is known."""


@cache
def parameters_of(method: Callable[..., Any]) -> tuple[list[Hint], Hint]:
    """The annotations of a plain function's parameters, less `self`, and of its result."""
    name, hints = method.__qualname__, annotations_of(method)
    if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        raise Refusal(f"{name} cannot be async")
    wanted = [*(parameter for parameter in inspect.signature(method).parameters if parameter != "self"), "return"]
    for parameter in wanted:
        if parameter not in hints:
            raise Refusal(f"{name} needs an annotation for `{parameter}`")
    return [hints[parameter] for parameter in wanted[:-1]], hints["return"]


def unbound(method: Any) -> Any:
    return getattr(method, "__func__", method)


def item_of(hint: Hint, what: str) -> Hint:
    """The annotation of the items in a list."""
    if hint.base not in (list, abc.Sequence) or not hint.arguments or hint.nullable:
        raise Refusal(f"{what} must be a list with a value for each row, as in list[int]")
    return parse(hint.arguments[0])


def signature_of(method: Any, on_columns: bool = False) -> Signature:
    name, (parameters, result) = method.__qualname__, parameters_of(unbound(method))
    context = Batch if on_columns else Context
    own = [hint for hint in parameters if hint.base is not context]
    if not 1 <= len(own) <= 2 or any(hint.base in (Batch, Context) for hint in own):
        raise Refusal(f"{name} must take what it handles, and may also take its state and a {context.__name__}")
    order = iter(("item", "state"))
    roles = tuple("context" if hint.base is context else next(order) for hint in parameters)
    state = own[1] if len(own) == 2 else None
    if on_columns:
        state = state and item_of(state, f"the state of {name}")
        gives, output = _column_result(name, result)
    else:
        gives, output = _row_result(name, result)
        if inspect.isgeneratorfunction(method) and gives is not Gives.MANY:
            raise Refusal(f"{name} yields, so its result must be annotated as an Iterator of rows")
    return Signature(name, roles, own[0], state, gives, None if output is object else output)


def _row_result(name: str, result: Hint) -> tuple[Gives, Any]:
    if result.base is NoneType:
        return Gives.NOTHING, None
    if result.base is bool:
        return Gives.VERDICT, NoneType
    if result.base in _MANY and result.arguments and not result.nullable:
        return Gives.MANY, parse(result.arguments[0]).base
    if is_record(result.base) or result.base is object:
        return Gives.AT_MOST_ONE if result.nullable else Gives.ONE, result.base
    raise Refusal(f"{name} must return a dataclass, an Iterator of one, a bool or None, not {result}")


def _column_result(name: str, result: Hint) -> tuple[Gives, Any]:
    if result.base is list and result.arguments == (bool,):
        return Gives.VERDICT, NoneType
    if result.base is Picked and result.arguments:
        return Gives.PICKED, parse(result.arguments[0]).base
    if is_record(result.base) or result.base is object:
        return Gives.ONE, result.base
    raise Refusal(f"{name} must return a dataclass of lists, a Picked of one or a list[bool], not {result}")


def row_loop(
    signature: Signature, item: str, input_count: int, output: Any, notes_parents: bool, **names: Any
) -> Callable[..., None]:
    """A function of the states, each row's slot, the inputs' lists and the main output's.

    `item` is the expression for what the method handles, in terms of `value0` and so on. `names` has `call`,
    `context`, `method` and whatever `item` uses, with a row's type as `Row`.
    Fields are copied out of a result at once, as it may be the state.
    """
    fields = fields_of(output) if signature.gives not in (Gives.NOTHING, Gives.VERDICT) else ()
    columns, inputs = numbered("column", len(fields)), numbered("input", input_count)
    single = output if signature.gives in (Gives.ONE, Gives.AT_MOST_ONE) else None
    unboxed = unbox(names["method"], signature.roles.index("item"), names.get("Row"), single)
    names["method"] = unboxed.method
    if unboxed.takes_fields:
        item = ", ".join(numbered("value", input_count))
    arguments = {"item": item, "state": "states[slot]", "context": "context"}
    called = f"method({', '.join(arguments[role] for role in signature.roles)})"
    if unboxed.gives_fields:
        given = numbered("field", len(fields))
        checks = ["if result is None: check(result)", f"{', '.join(given)}, = result"]
    else:
        given, checks = [f"result.{field.name}" for field in fields], ["if type(result) is not Result: check(result)"]
    keep = [
        *checks,
        *(f"{column}.append({value})" for column, value in zip(columns, given, strict=True)),
        *(["parents.append(row)"] if notes_parents else []),
    ]
    body = {
        Gives.NOTHING: [f"if {called} is not None: unexpected()"],
        Gives.VERDICT: [f"if {called}: parents.append(row)"],
        Gives.ONE: [f"result = {called}", *keep],
        Gives.AT_MOST_ONE: [f"result = {called}", "if result is not None:", *indented(keep)],
        Gives.MANY: [f"for result in {called}:", *indented(keep)],
    }[signature.gives]

    def check(result: object) -> None:
        if not isinstance(result, output):
            raise TypeError(f"{signature.name} must give {output.__name__}, not {type(result).__name__}")

    def unexpected() -> None:
        raise TypeError(f"{signature.name} returned a value, but is annotated to return None")

    keyed = signature.state is not None
    targets = ["row", *["slot"] * keyed, *numbered("value", input_count)]
    sources = ["range(call.count)", *["slots"] * keyed, *inputs]
    lines = [
        f"[{', '.join(inputs)}] = inputs",
        f"[{', '.join(columns)}] = columns" if columns else "",
        f"for {', '.join(targets)}, in zip({', '.join(sources)}):",
        *indented(["call.row = row", *body]),
    ]
    parameters = ["states", "slots", "inputs", "parents", "columns"]
    return function(parameters, lines, Result=output, check=check, unexpected=unexpected, **names)
