"""Compiles a method again so that it takes and gives bare values, where nothing could tell the difference.

Making a dataclass for each row and each result costs more than most methods do. If a method only reads fields of its
row, it can be given those; and if it makes each result in a `return`, it can return the fields. Lines stay as they
are, and so do tracebacks. Any other method is called as it was written.
"""

import ast
import inspect
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

from wasmill._hints import fields_of

# Each fresh instance compiles the method's file, so a large one would cost more than it saves.
MAX_SOURCE_CHARS = 100_000
_HOOKS = ("__post_init__", "__new__", "__setattr__", "__getattribute__", "__del__")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
# These reach a function's variables without naming them.
_SPIES = {"locals", "vars", "eval", "exec", "_getframe", "currentframe", "f_locals"}


class Unboxed(NamedTuple):
    method: Any
    takes_fields: bool = False
    """In place of the row, in order."""
    gives_fields: bool = False
    """As a tuple, in place of the result."""


def unbox(method: Any, row_position: int, row: Any, output: Any) -> Unboxed:
    """`row_position` does not count `self`. `output` is None unless the method returns single rows."""
    if not (isinstance(method, MethodType) and isinstance(original := method.__func__, FunctionType)):
        return Unboxed(method)
    code = original.__code__
    source = "".join(linecache.getlines(code.co_filename, original.__globals__))
    if original.__defaults__ or code.co_freevars or len(source) > MAX_SOURCE_CHARS:
        return Unboxed(method)
    try:
        tree = ast.parse(source, code.co_filename)
    except (SyntaxError, ValueError):
        return Unboxed(method)
    definition = next((node for node in ast.walk(tree) if _defines(node, code)), None)
    if not isinstance(definition, ast.FunctionDef) or not _is_simple(definition):
        return Unboxed(method)
    takes = _is_plain(row) and _take_fields(definition, row_position + 1, _names(row))
    gives = _is_plain(output) and _give_fields(definition, original, output)
    if not (takes or gives):
        return Unboxed(method)
    module = compile(ast.fix_missing_locations(tree), code.co_filename, "exec", dont_inherit=True)
    place = code.co_qualname, code.co_firstlineno
    for compiled in _code_objects(module):
        if (compiled.co_qualname, compiled.co_firstlineno) == place:
            return Unboxed(MethodType(FunctionType(compiled, original.__globals__), method.__self__), takes, gives)
    return Unboxed(method)


def _defines(node: ast.AST, code: CodeType) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        return False
    return min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) == code.co_firstlineno


def _inside(definition: ast.FunctionDef) -> list[ast.AST]:
    return [node for statement in definition.body for node in ast.walk(statement)]


def _is_simple(definition: ast.FunctionDef) -> bool:
    """It has only ordinary parameters, and defines nothing that could have variables of the same names."""
    parameters = definition.args
    if parameters.posonlyargs or parameters.vararg or parameters.kwonlyargs or parameters.kwarg:
        return False
    return not any(
        isinstance(node, _SCOPES) or getattr(node, "id", getattr(node, "attr", None)) in _SPIES
        for node in _inside(definition)
    )


def _is_plain(record: Any) -> bool:
    """Making one does nothing but store its fields, and reading one gives what was stored."""
    if not (isinstance(record, type) and is_dataclass(record) and type(record) is type):
        return False
    initialiser = getattr(vars(record).get("__init__"), "__code__", None)
    is_generated = initialiser is not None and initialiser.co_filename == "<string>"
    if not is_generated or any(hook in vars(base) for base in record.__mro__[:-1] for hook in _HOOKS):
        return False
    stored = [inspect.getattr_static(record, name, None) for name in _names(record)]
    return not any(hasattr(each, "__get__") and not isinstance(each, MemberDescriptorType) for each in stored)


def _names(record: Any) -> list[str]:
    return [field.name for field in fields_of(record)]


def _take_fields(definition: ast.FunctionDef, position: int, fields: Sequence[str]) -> bool:
    row, nodes = definition.args.args[position].arg, _inside(definition)

    def is_row(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == row

    def is_read(node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute):
            return False
        return isinstance(node.ctx, ast.Load) and is_row(node.value) and node.attr in fields

    # `except ... as row`, `import row` and patterns bind the name without a node of its own.
    is_rebound = any(getattr(node, key, None) == row for node in nodes for key in ("name", "asname", "rest"))
    if not fields or is_rebound or sum(map(is_row, nodes)) != sum(map(is_read, nodes)):
        return False

    class Replace(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            if is_read(node):
                return ast.copy_location(ast.Name(f"{row}.{node.attr}", ast.Load()), node)
            return self.generic_visit(node)

    definition.body = [Replace().visit(statement) for statement in definition.body]
    definition.args.args[position : position + 1] = [ast.arg(f"{row}.{field}") for field in fields]
    return True


def _give_fields(definition: ast.FunctionDef, original: FunctionType, output: Any) -> bool:
    code, fields = original.__code__, fields_of(output)

    def values_of(call: ast.expr | None) -> list[ast.expr] | None:
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            return None
        name, count = call.func.id, len(call.args)
        is_output = original.__globals__.get(name) is output and name not in code.co_varnames + code.co_cellvars
        by_position = not any(isinstance(value, ast.Starred) for value in call.args) and count <= len(fields)
        by_position = by_position and not any(field.keyword_only for field in fields[:count])
        by_name = [keyword.arg for keyword in call.keywords] == [field.name for field in fields[count:]]
        return [*call.args, *(each.value for each in call.keywords)] if is_output and by_position and by_name else None

    def is_none(value: ast.expr | None) -> bool:
        return value is None or (isinstance(value, ast.Constant) and value.value is None)

    returns = [node for node in _inside(definition) if isinstance(node, ast.Return) and not is_none(node.value)]
    values = [values_of(node.value) for node in returns]
    if not fields or not returns or None in values:
        return False
    for node, given in zip(returns, values, strict=True):
        node.value = ast.copy_location(ast.Tuple(given or [], ast.Load()), node)
    return True


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _code_objects(constant)
