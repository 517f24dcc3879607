"""The decorators for playout's own compiled code. All cache on disk, and none checks bounds."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

from playout.engine.cache import FunctionCache, source_digest

F = TypeVar("F", bound=Callable[..., Any])


def compiler(**options: Any) -> Callable[[F], F]:
    """A decorator that compiles module-level functions and methods with these Numba options."""
    options = {"no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": True, "fastmath": False, **options}

    def decorate(function: F) -> F:
        compiled = njit(function, **options)
        place = function.__module__, function.__qualname__, source_digest(function.__module__)
        compiled._cache = FunctionCache(repr(place))
        return compiled

    return decorate


kernel = compiler(nogil=True, _nrt=False)
"""An algorithm's loop. It releases the GIL and allocates nothing, so a fault in user code leaks nothing."""

routine = compiler(nogil=True)
"""Array code that may allocate and never calls a problem or a policy. It releases the GIL."""

inlined = compiler(forceinline=True)
"""A small function or `Struct` method, folded into its compiled callers and callable from Python."""
