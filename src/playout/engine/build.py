"""Compiling entries around the user's code, once: the machine code is kept in memory and on disk."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba import typeof
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.core.registry import cpu_target

from playout.engine import cache
from playout.engine.entry import Entry
from playout.engine.faults import Place, warn_interpreted
from playout.engine.language.kinds import Refusal
from playout.engine.pipeline import Site, Unit
from playout.engine.struct import Struct
from playout.engine.translate import Translation

Definition = Callable[[Unit], tuple[Mapping[str, Any], Any]]
"""Gives the glue for each entry by name, and plain values that it found out while compiling."""


class Uncompilable(Exception):
    """Why, and at which of the user's lines if that is known, code must run in the interpreter."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        self.reason, self.place = reason, place

    @classmethod
    def at(cls, site: Site, translation: Translation) -> "Uncompilable":
        code = None if site.code is None else translation.codes[site.code]
        reason = site.reason or "an exception is raised here, or a NumPy function fails"
        return cls(f"{reason}.", code and Place(code.co_filename, code.co_firstlineno + site.line))


class Built(NamedTuple):
    addresses: dict[str, int]  # Empty if nothing could be compiled, for the reason in the only site.
    symbols: dict[str, str]
    sites: list[Site]
    findings: Any
    library: Any  # It owns the machine code.


class Backstop(Struct):
    """The data of compiled entries, with Python entries that take over any call that those give up.

    The interpreter then raises the user's own error, or gives Python's answer, which is worth one warning.
    """

    def __init__(
        self, translation: Translation, entries: Mapping[str, Any], place: Place, subject: str, **fields: Any
    ) -> None:
        pythons = {
            f"python_{name}": Entry.python(functools.partial(self._take_over, f))
            for name, f in entries.items()
        }
        super().__init__(user=translation.data, site=0, **pythons, **fields)
        self.translation, self.place, self.subject = translation, place, subject
        self.sites: list[Site] = []
        self.failures: list[Uncompilable] | None = (
            None  # While it is a list, it collects them in place of a warning.
        )
        self.has_warned = False

    def _take_over(self, entry: Callable[[Any, int], Any], owner: Any, number: int) -> Any:
        site, self.site = self.sites[self.site], 0
        answer = entry(owner, number)
        if self.failures is not None:
            self.failures.append(Uncompilable.at(site, self.translation))
        elif not self.has_warned:
            self.has_warned, failure = True, Uncompilable.at(site, self.translation)
            warn_interpreted(failure.place or self.place, f"part of {self.subject}", failure.reason)
        return answer


_built: dict[str, Built] = {}


@global_compiler_lock
def build(key: Any, data: Backstop, owner: Struct, source: str | None, define: Definition) -> Built:
    """The entries of a definition, which draw from `owner.{source}`; or `Uncompilable`.

    `key` holds all that they depend on besides the user's code and the types.
    """
    translation, kinds = data.translation, (typeof(data), typeof(owner))
    key = cache.digest(key, translation.code, str(kinds), source, cache.source_digest(define.__module__))
    if key not in _built:
        if stored := cache.load(key):
            symbols, sites, findings, code = stored
            library = code and cpu_target.target_context.codegen().unserialize_library(code)
        else:
            if (
                translation.again().code != translation.code
            ):  # The machine code would be filed under the wrong key.
                raise Uncompilable("its code or constants were changed while it was in use.")
            symbols, sites, findings, library = _compile(Unit(translation, *kinds, key), source, define)
            if not (library and library.has_dynamic_globals):
                cache.save(key, (symbols, sites, findings, library and library.serialize_using_object_code()))
        addresses = {name: library.get_pointer_to_function(symbol) for name, symbol in symbols.items()}
        _built[key] = Built(addresses, symbols, sites, findings, library)
    built = _built[key]
    if not built.addresses:
        raise Uncompilable.at(built.sites[0], translation)
    data.sites = built.sites
    return built


def _compile(
    unit: Unit, source: str | None, define: Definition
) -> tuple[dict[str, str], list[Site], Any, Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            functions, findings = define(unit)
            symbols = {name: unit.add_entry(name, function, source) for name, function in functions.items()}
            return symbols, list(unit.sites), findings, unit.finish()
    except Refusal as refusal:
        return {}, [unit.site(str(refusal), refusal.place)], None, None
    except Exception as error:  # The interpreter is right whatever went wrong.
        if os.environ.get("PLAYOUT_DEBUG"):
            raise
        raise Uncompilable(f"the compiler failed ({type(error).__name__}: {str(error)[:100]}).") from error
