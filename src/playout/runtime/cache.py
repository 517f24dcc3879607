"""Machine code on disk, filed under a digest of everything that went into it, so never stale."""

import functools
import hashlib
import os
import pickle
import re
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from playout.errors import PlayoutError
from playout.runtime.numba_internals import cpu_target, serialize
from playout.util.files import replacing

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (playout[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(module: str) -> str:
    """A digest of a module's source and of every playout module that it imports at its top level."""
    sources = {}
    waiting = [module]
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
    target = cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
    return digest(versions, target, source_digest("playout.runtime.jit"))


def load(key: str) -> Any:
    """What `save` stored under `key`, or None if it is missing, damaged, or names a class that has since gone."""
    try:
        stored = _path(key).read_bytes()
        checksum, pickled = stored[:4], stored[4:]
        return pickle.loads(pickled) if pickled and checksum == _checksum(pickled) else None
    except (OSError, AttributeError, ImportError):
        return None


def save(key: str, value: Any) -> None:
    """Store `value`. With no writable folder, every process compiles for itself."""
    path = _path(key)
    stored = serialize.dumps(value)
    with suppress(OSError, PlayoutError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, durable=False) as draft:
            draft.write_bytes(_checksum(stored) + stored)


def _checksum(stored: bytes) -> bytes:
    return zlib.crc32(stored).to_bytes(4)
