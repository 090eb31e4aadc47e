"""Imports from memory.

A guest is a snapshot of an interpreter, taken at build time, and has no files afterwards. So the sources of the project,
its dependencies and the standard library are kept in the snapshot, compressed. That serves imports inside a call,
`importlib.resources` and the source lines of tracebacks.
"""

import encodings
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from types import ModuleType
from typing import IO, Any

# Parts of the standard library that are large and cannot work in a sandbox.
LEFT_OUT = {
    "__pycache__",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
    "venv",
}

# By relative path: the folder that held it at build time, and a file's contents or None for a folder.
_entries: dict[str, tuple[str, bytes | None]] = {}


def install() -> None:
    here = os.path.dirname(__file__)
    _add(os.path.dirname(encodings.__path__[0]), "", is_standard=True)
    for folder in ("sdk", "project", "packages"):
        _add(f"{here}/{folder}", "", is_standard=False)
    # For packages that look up their own version as they are imported.
    sys.path.append(f"{here}/packages")
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def _add(root: str, folder: str, is_standard: bool) -> None:
    for entry in list(os.scandir(f"{root}/{folder}")):
        path = folder + entry.name
        if entry.is_dir():
            if not (is_standard and entry.name in LEFT_OUT):
                _entries.setdefault(path, (root, None))
                _add(root, f"{path}/", is_standard)
        elif path not in _entries and (path.endswith(".py") or not is_standard):
            with open(entry.path, "rb") as file:
                _entries[path] = root, zlib.compress(file.read(), 1)


class _Resource:
    """A bundled file or folder, as `importlib.resources` gives it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.name = path.rpartition("/")[2]

    def files(self) -> "_Resource":
        return self

    def is_file(self) -> bool:
        return self._path in _entries and _entries[self._path][1] is not None

    def is_dir(self) -> bool:
        return not self._path or (self._path in _entries and not self.is_file())

    def iterdir(self) -> Iterator["_Resource"]:
        return (_Resource(path) for path in _entries if path.rpartition("/")[0] == self._path)

    def joinpath(self, *parts: str) -> "_Resource":
        return _Resource(os.path.normpath(os.path.join(self._path, *parts)))

    def __truediv__(self, part: str) -> "_Resource":
        return self.joinpath(part)

    def read_bytes(self) -> bytes:
        _, contents = _entries.get(self._path, ("", None))
        if contents is None:
            raise FileNotFoundError(f"{self._path} is not a file in the module")
        return zlib.decompress(contents)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        with self.open(encoding=encoding, errors=errors) as file:
            return str(file.read())

    def open(self, mode: str = "r", encoding: str | None = None, errors: str | None = None, **options: Any) -> IO[Any]:
        stream = io.BytesIO(self.read_bytes())
        return stream if "b" in mode else io.TextIOWrapper(stream, encoding or "utf-8", errors, **options)


class _Loader:
    def __init__(self, root: str, path: str) -> None:
        self._root, self._path = root, path

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = _Resource(self._path)
        if source.is_file():
            exec(compile(source.read_bytes(), self._path, "exec", dont_inherit=True), vars(module))  # noqa: S102

    def get_source(self, name: str) -> str:
        return decode_source(_Resource(self._path).read_bytes())

    def get_data(self, path: str) -> bytes:
        return _Resource("").joinpath(path.removeprefix(f"{self._root}/")).read_bytes()

    def get_resource_reader(self, name: str) -> _Resource:
        return _Resource(self._path.rpartition("/")[0])


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        package = f"{stem}/__init__.py"
        found = next((path for path in (package, f"{stem}.py") if path in _entries), None)
        if found is None and not _Resource(stem).is_dir():
            return None
        root, file = _entries[found or stem][0], found or package
        loader: Any = _Loader(root, file)
        spec = ModuleSpec(name, loader, origin=f"{root}/{file}")
        spec.has_location = found is not None
        if file == package:
            spec.submodule_search_locations = [f"{root}/{stem}"]
        return spec
