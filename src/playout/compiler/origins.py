"""Telling the user's code from that of libraries."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from playout.runtime.faults import is_library

_LIBRARIES = sys.stdlib_module_names | {
    "numpy",
    "numba",
    "scipy",
    "pandas",
    "torch",
    "gymnasium",
    "sklearn",
    "stable_baselines3",
    "playout",
}


def module_of(value: Any) -> str:
    """The name of a module, or of the one that defines a class or function."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str(value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None))


def unwrapped(value: Any) -> Any:
    """The plain function behind `@njit` or `@functools.cache`."""
    if isinstance(value, functools._lru_cache_wrapper):
        return value.__wrapped__
    is_jitted = type(value).__module__.startswith("numba.") and hasattr(value, "py_func")
    return value.py_func if is_jitted and not module_of(value.py_func).startswith("playout.") else value


def users_test(subject: Any) -> Callable[[Any], bool]:
    """Whether a module, class or function is the user's. Of installed packages, only the subject's own is."""
    target = getattr(subject, "__func__", getattr(subject, "func", subject))
    homes = [target] if isinstance(target, FunctionType) else type(target).__mro__
    packages = {module_of(home).partition(".")[0] for home in homes} - _LIBRARIES

    def is_users(value: Any) -> bool:
        name = module_of(value)
        if name.startswith("playout.zoo") or name.partition(".")[0] in packages:
            return True
        if file := getattr(sys.modules.get(name), "__file__", None):
            return not is_library(file)
        return name.partition(".")[0] not in _LIBRARIES

    return is_users
