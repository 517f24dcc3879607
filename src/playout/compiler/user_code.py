"""Reading the user's code: which code is the user's, what its bytecode mentions, and where its source is.

The compiler's scan, a problem's identity and the checks for ignored members all read functions through this module.
"""

import ast
import dis
import functools
import inspect
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from types import CodeType, FunctionType
from typing import Any

from playout.runtime.faults import is_library
from playout.runtime.fingerprint import fingerprint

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


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def all_codes(code: CodeType) -> Iterator[CodeType]:
    """It, and then all that is defined within it, at any depth."""
    yield code
    for inner in inner_codes(code):
        yield from all_codes(inner)


@functools.lru_cache(1024)
def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions of a function and of the functions inside it. For their lines, see `located_instructions`."""
    return [instruction for inner in all_codes(code) for instruction in dis.get_instructions(inner)]


def located_instructions(code: CodeType) -> list[tuple[str, Any, int]]:
    """The name, operand and line of each of a function's own instructions."""
    return _located_instructions(code, code.co_linetable)


@functools.lru_cache(1024)
def _located_instructions(code: CodeType, line_table: bytes) -> list[tuple[str, Any, int]]:
    """The line table is part of the cache's key, because code on other lines may compare equal."""
    located = []
    for instruction in dis.get_instructions(code):
        line = instruction.positions and instruction.positions.lineno
        located.append((instruction.opname, instruction.argval, line or code.co_firstlineno))
    return located


def operands(code: CodeType, *operations: str) -> set[str]:
    """The names to which a function applies these bytecode operations."""
    return {each.argval for each in instructions(code) if each.opname in operations}


def names_in(code: CodeType) -> set[str]:
    """The attributes, globals and strings that a function mentions."""
    mentions = (each for each in instructions(code) if each.opcode in (*dis.hasname, *dis.hasconst))
    return {each.argval for each in mentions if isinstance(each.argval, str)}


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The value of each variable that a function closes over, apart from those not yet assigned."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The cell is empty.
            values[name] = cell.cell_contents
    return values


def reached_functions(subject: Any, methods: Iterable[str]) -> list[FunctionType]:
    """The user's definitions of these methods, and of the methods and properties that those name in turn."""
    found = []
    names = list(methods)
    for name in names:
        for kind in type(subject).__mro__:
            member = vars(kind).get(name)
            function = getattr(member, "fget", getattr(member, "__func__", member))
            if inspect.isfunction(function) and not is_library(function.__code__.co_filename):
                found.append(function)
                names += sorted(names_in(function.__code__) - set(names))
    return found


@functools.lru_cache(16)
def _parsed(source: str) -> tuple[list[Any], list[CodeType]]:
    """The functions in a file, and the code of each, in the same order within a line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            # A notebook compiles each statement alone, which can give other bytecode than the whole does.
            parts = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            modules = [compile(part, "", "exec", dont_inherit=True) for part in parts]
            codes = [code for module in modules for code in all_codes(module) if code is not module]
    except (SyntaxError, ValueError):
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)], codes


def source_of(code: CodeType) -> Any:
    """A copy of the function's syntax tree, or None if its file does not have the very source."""
    linecache.checkcache(code.co_filename)
    nodes, codes = _parsed("".join(linecache.getlines(code.co_filename)))
    positions = list(code.co_positions())
    if not any(
        list(other.co_positions()) == positions and fingerprint(other) == fingerprint(code)
        for other in codes
        if other.co_firstlineno == code.co_firstlineno
    ):
        return None
    spans = [(line, start, last, end) for line, last, start, end in positions if start or end]

    def holds(node: Any) -> bool:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        if first != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
            return False
        body = node.body
        return isinstance(node, ast.FunctionDef) or any(
            span == (body.lineno, body.col_offset, body.end_lineno, body.end_col_offset) for span in spans
        )

    found = list(filter(holds, nodes))
    return deepcopy(found[0]) if len(found) == 1 else None
