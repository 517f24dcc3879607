"""Compiling entries around the user's code, once: the machine code is kept in memory and on disk."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba import typeof
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.core.registry import cpu_target

from playout.engine import cache
from playout.engine.entry import Entry, compile_entry
from playout.engine.faults import Place, is_library, warn_interpreted
from playout.engine.struct import Struct


class Uncompilable(Exception):
    """Why, and at which of the user's lines if that is known, code must run in the interpreter."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        self.reason, self.place = reason, place


class Built(NamedTuple):
    addresses: dict[str, int]
    findings: Any  # Plain values that compiling found out.
    libraries: list[Any]  # They own the machine code.


_built: dict[str, Built | Uncompilable] = {}


@global_compiler_lock
def build(
    key: str, data: Struct, owner: Struct, define: Callable[[], tuple[Mapping[str, Any], Any]]
) -> Built:
    """The entries that `define` gives by name, with its findings. `key` digests all that they depend on."""
    key = cache.digest(key, str(typeof(owner)), cache.source_digest(define.__module__))
    if key not in _built:
        try:
            _built[key] = _load(key) or _compile(key, data, owner, define)
        except Exception as error:  # Numba fails in many ways; the interpreter is right in all of them.
            _built[key] = error if isinstance(error, Uncompilable) else _diagnose(error)
    if isinstance(built := _built[key], Uncompilable):
        raise Uncompilable(built.reason, built.place)
    return built


def _load(key: str) -> Built | None:
    if (stored := cache.load(key)) is None:
        return None
    code, findings = stored
    codegen = cpu_target.target_context.codegen()
    return _link(
        {name: (symbol, codegen.unserialize_library(c)) for name, (symbol, c) in code.items()}, findings
    )


def _compile(key: str, data: Struct, owner: Struct, define: Callable[[], Any]) -> Built:
    with warnings.catch_warnings(action="ignore", category=NumbaWarning):
        functions, findings = define()
        libraries = {}
        for name, function in functions.items():
            function.py_func.__qualname__ = f"{name}_{key}"
            result = compile_entry(function, typeof(data), typeof(owner))
            libraries[name] = result.fndesc.llvm_func_name, result.library
    if not any(library.has_dynamic_globals for _, library in libraries.values()):
        code = {
            name: (symbol, lib.serialize_using_object_code()) for name, (symbol, lib) in libraries.items()
        }
        cache.save(key, (code, findings))
    return _link(libraries, findings)


def _link(libraries: dict[str, tuple[str, Any]], findings: Any) -> Built:
    addresses = {
        name: library.get_pointer_to_function(symbol) for name, (symbol, library) in libraries.items()
    }
    return Built(addresses, findings, [library for _, library in libraries.values()])


def _diagnose(error: Exception) -> Uncompilable:
    """The innermost of the user's lines in Numba's long report, and its first sentence that says anything."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    places = [Place(file, int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', report)]
    place = next((place for place in places if not is_library(os.path.abspath(place.file))), None)
    lines = (line.strip() for line in report.splitlines())
    reason = next(
        (line for line in lines if line and not line.startswith("Failed in ")), type(error).__name__
    )
    return Uncompilable(f"Numba cannot compile this ({re.sub(r'_[0-9a-f_]{16,}', '', reason)[:200]}).", place)


class Backstop:
    """Python entries that take over any call that fails in compiled code.

    The interpreter then raises the user's own error, or gives Python's answer, which is worth one warning.
    """

    def __init__(self, entries: Mapping[str, Callable[[Any, int], Any]], place: Place, subject: str) -> None:
        self.entries, self.place, self.subject, self.used = entries, place, subject, False

    def fields(self) -> dict[str, Entry]:
        return {f"python_{name}": Entry.python(self._wrap(entry)) for name, entry in self.entries.items()}

    def _wrap(self, entry: Callable[[Any, int], Any]) -> Callable[[Any, int], Any]:
        def take_over(owner: Any, number: int) -> Any:
            answer = entry(owner, number)
            if not self.used:
                self.used = True
                warn_interpreted(
                    self.place, f"part of {self.subject}", "some calls need more than compiled code has."
                )
            return answer

        return take_over
