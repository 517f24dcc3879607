"""Machine code on disk, filed under a digest of everything that went into it, so never stale."""

import functools
import hashlib
import os
import pickle
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from playout.errors import PlayoutError
from playout.files import replacing

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (playout[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(module: str) -> str:
    """A digest of a module's source and of every playout module that it imports at its top level."""
    sources, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return digest(sorted(sources.items()))


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    path = Path(
        getattr(sys.modules.get(module), "__file__", None) or _ROOT / f"{module.replace('.', '/')}.py"
    )
    source = path.read_bytes() if path.is_file() else b""
    imported = []
    for package, names in _IMPORT.findall(source):
        imported += [package, *(package + b"." + name for name in re.findall(rb"\w+", names))]
    return hashlib.sha256(source).hexdigest(), [name.decode() for name in imported]


def _path(key: str) -> Path:
    folder = os.environ.get("PLAYOUT_CACHE") or platformdirs.user_cache_dir("playout")
    return Path(folder, digest(key, _platform()))


@functools.cache
def _platform() -> str:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return digest(versions, cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK)


class _Unpickler(pickle.Unpickler):
    """Skips importing the Numba modules that a function was built from: machine code never reads them,
    and some bring in SciPy, which takes longer than a small job."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_rebuild_env":
            return found
        return lambda home, *rest: found("numba" if home.startswith("numba.") else home, *rest)


def load(key: str) -> Any:
    """What `save` stored under `key`, or None if it is missing or cut short."""
    try:
        with _path(key).open("rb") as file:
            stored = _Unpickler(file).load()
    except (OSError, EOFError, pickle.UnpicklingError):
        return None
    rtsys.initialize(cpu_target.target_context)
    return stored


def save(key: str, value: Any) -> None:
    """Store `value`. With no writable folder, every process compiles for itself."""
    path = _path(key)
    with suppress(OSError, PlayoutError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(serialize.dumps(value))


class FunctionCache(caching.NullCache):
    """Stands in for Numba's cache, which misses edits to other files and races between processes."""

    def __init__(self, key: str) -> None:
        self.key = key

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = load(f"{self.key}{signature}") if _is_portable(signature) else None
        return stored and compiler.CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, result: Any) -> None:
        if _is_portable(signature) and not result.library.has_dynamic_globals:
            save(f"{self.key}{signature}", result._reduce())


def _is_portable(kinds: Any) -> bool:
    """Whether these Numba types mean the same in every process: all rest only on playout's own classes."""
    for kind in kinds:
        if owner := getattr(kind, "instance_class", None):
            home = sys.modules.get(owner.__module__)
            if (
                not owner.__module__.startswith("playout.")
                or getattr(home, owner.__name__, None) is not owner
            ):
                return False
        inner = [*getattr(kind, "types", ()), getattr(kind, "dtype", None), getattr(kind, "type", None)]
        if not _is_portable(part for part in inner if part is not None):
            return False
    return True
