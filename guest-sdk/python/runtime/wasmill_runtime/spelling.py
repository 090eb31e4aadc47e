"""The types of lists and structs, as a job file spells them. The host has checked those that it gives."""

import json
import re
from collections.abc import Mapping

_BARE_NAME = re.compile(r"\w+", re.ASCII)
_MARK = re.compile(r'"(?:\\.|[^"\\])*"|\([^)]*\)|[<>:,]')


def spell_struct(fields: Mapping[str, str]) -> str:
    names = [name if _BARE_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False) for name in fields]
    return f"struct<{', '.join(f'{name}: {kind}' for name, kind in zip(names, fields.values(), strict=True))}>"


def list_item(kind: str) -> str | None:
    """`None` unless the type is a list."""
    return kind[len("list<") : -1] if kind.startswith("list<") else None


def struct_fields(kind: str) -> dict[str, str]:
    """Each field's type, in order. Empty unless the type is a struct."""
    if not kind.startswith("struct<"):
        return {}
    pieces, depth, start = [], 0, len("struct<")
    for mark in _MARK.finditer(kind, start):
        if depth == 0 and mark[0] in (":", ",", ">"):
            pieces.append(kind[start : mark.start()].strip())
            start = mark.end()
        depth += (mark[0] == "<") - (mark[0] == ">")
    names = [json.loads(name) if name.startswith('"') else name for name in pieces[::2]]
    return dict(zip(names, pieces[1::2]))
