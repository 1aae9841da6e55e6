"""Telling a reader's functions apart, in a checkpoint or the cache.

A name says nothing: every lambda has the same one, and an edited function keeps its own. So the
fingerprint covers a function's code and all that it refers to, down to installed libraries. It does
not cover file names or line numbers, so it survives a restart of the kernel.
"""

import dis
import hashlib
import inspect
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

PLAIN = (type(None), type(...), int, float, complex, str, bytes)
LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[1]))
BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "_abc_impl",
}
READS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")


def fingerprint(value: object) -> str:
    """A short digest that differs for functions that may behave differently."""
    imported = len(sys.modules)
    digest = _digest(value)
    if len(sys.modules) > imported:  # following an import can add to a package already passed
        return _digest(value)
    return digest


def _digest(value: object) -> str:
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, object]] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, PLAIN):
            digest.update(item if isinstance(item, bytes) else f"{item!r},".encode())
        elif id(item) in seen and not isinstance(item, tuple):
            digest.update(f"again {seen[id(item)][0]},".encode())
        else:
            if not isinstance(item, tuple):
                seen[id(item)] = (len(seen), item)  # holding it keeps its id from being reused
            parts = list(_parts(item))
            digest.update(f"{type(item).__name__} of {len(parts)},".encode())
            waiting += parts
    return digest.hexdigest()[:16]


def _parts(item: Any) -> Iterator[object]:
    """What decides how an object behaves."""
    if type(item) in (list, tuple):
        yield from item
    elif type(item) is dict:
        yield from item.items()
    elif type(item) in (set, frozenset):
        yield from sorted(item, key=repr)
    elif isinstance(item, torch.Tensor):
        values = torch.empty(item.numel(), dtype=item.dtype, device="cpu")
        values.copy_(item.detach().to_dense().flatten())
        yield from (str(item.dtype), tuple(item.shape), values.view(torch.uint8).numpy().tobytes())
    elif isinstance(item, CellType):
        with suppress(ValueError):  # a variable that has no value yet
            yield item.cell_contents
    elif isinstance(item, MethodType):
        yield from (_unwrapped(item.__func__), item.__self__)
    elif isinstance(item, CodeType):
        yield from (item.co_code, item.co_consts, item.co_names)
    elif isinstance(item, ModuleType):
        yield item.__name__
        if not _is_library(item.__name__):
            yield {name: x for name, x in vars(item).items() if not name.startswith("__")}
    elif isinstance(item, FunctionType):
        yield item.__closure__
        if _is_library(item.__globals__.get("__name__", "")):
            yield from (item.__module__, item.__qualname__)
        else:
            yield from (item.__code__, item.__defaults__, item.__kwdefaults__, vars(item))
            yield from _references(item.__code__, item.__globals__)
    elif isinstance(item, type):
        yield item.__qualname__
        if _is_library(item.__module__):
            yield item.__module__
        else:
            yield item.__bases__
            members = {**vars(item), "step": getattr(item, "step", None)}  # torch may copy it down
            yield {name: _unwrapped(x) for name, x in members.items() if name not in BOOKKEEPING}
    else:
        yield from _contents(item)


def _contents(item: Any) -> Iterator[object]:
    """An instance, as `copy` would rebuild it. One that cannot be copied, like a file, by name."""
    yield inspect.getattr_static(item, "__wrapped__", None)
    try:
        recipe = item.__reduce_ex__(4)
    except Exception:  # each library refuses in its own way
        recipe = repr(item)
    for part in [recipe] if isinstance(recipe, str) else recipe:
        yield list(part) if isinstance(part, Iterator) else part


def _unwrapped(member: Any) -> object:
    """The function inside a class's member. torch wraps `step` when it first makes an optimiser."""
    if isinstance(member, property):
        return member.fget, member.fset
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    while isinstance(member, FunctionType) and "hooked" in vars(member):
        member = vars(member)["__wrapped__"]
    return member


def _references(code: CodeType, scope: dict[str, Any]) -> Iterator[object]:
    """The globals that the code reads, and the reader's modules that it imports."""
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    for i, op in enumerate(ops):
        if op.opname in READS_A_GLOBAL:
            yield scope.get(op.argval)
        elif op.opname == "IMPORT_NAME":
            dots, names = ops[i - 2].argval, ops[i - 1].argval  # as in `from ..module import names`
            with suppress(ImportError):
                if dots or not _is_library(op.argval):
                    yield __import__(op.argval, scope, None, names, dots)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a nested function
            yield from _references(constant, scope)


def _is_library(module: str) -> bool:
    """Whether the module is Python's, ours or installed. It need not have been imported."""
    package = module.split(".")[0]
    if package in ("", "__main__"):
        return False
    if package in sys.stdlib_module_names:
        return True
    if package in sys.modules:
        file = getattr(sys.modules.get(module, sys.modules[package]), "__file__", None)
    else:
        file = getattr(find_spec(package), "origin", None)
    if not file:
        return False
    path = Path(file)
    return file.startswith(LIBRARIES) or any(
        path.relative_to(folder).as_posix() in _installed_in(folder) for folder in path.parents
    )


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files that pip put in a folder, such as a shared environment that is on the path."""
    files = set()
    for record in folder.glob("*.dist-info/RECORD"):
        with suppress(OSError, UnicodeError):
            files |= {line.split(",")[0] for line in record.read_text("utf-8").splitlines()}
    return files
