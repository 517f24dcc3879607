"""Finding from a model's code, on all its branches, which small changes to a state it could notice."""

import dis
import enum
import functools
import re
from collections.abc import Iterable, Iterator
from types import CodeType

from playout.compiler.purity import CHANGING
from playout.runtime.exactness import Shows

_ANY_NUMBER = Shows.BOOL | Shows.NUMPY_BOOL | Shows.MEMBER | Shows.NUMBER | Shows.INT_ARRAY
_ANY_CLASS = _ANY_NUMBER | Shows.TUPLE
_IN_PLACE = Shows.SHARING | Shows.INT_ARRAY

_BY_OPERATION = {
    **dict.fromkeys(["STORE_SUBSCR", "STORE_SLICE"], _IN_PLACE),
    **dict.fromkeys(["STORE_ATTR", "DELETE_ATTR", "DELETE_SUBSCR"], Shows.SHARING),
    **dict.fromkeys(["FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC"], _ANY_NUMBER),
    "UNARY_INVERT": Shows.NUMPY_BOOL,
}
_BY_BUILTIN = {
    **dict.fromkeys(["str", "repr", "format"], _ANY_NUMBER),
    **dict.fromkeys(["type", "hasattr"], _ANY_CLASS),
    **dict.fromkeys(["id", "setattr"], Shows.SHARING),
    "getattr": Shows.TUPLE | Shows.MEMBER,
}
_WRITERS = "put put_along_axis putmask place copyto fill_diagonal at setitem __setitem__"
_MOVERS = "shuffle partition resize heappush heappop heapify heapreplace heappushpop insort __setattr__"
_DTYPE_READERS = "dtype tobytes view pad insert zeros_like ones_like full_like empty_like"
_BY_NAME = {
    **dict.fromkeys([*CHANGING, *_MOVERS.split()], Shows.SHARING),
    **dict.fromkeys(_DTYPE_READERS.split(), Shows.INT_ARRAY),
    **dict.fromkeys(["fill", "insert", *_WRITERS.split()], _IN_PLACE),
    **dict.fromkeys(["format", "dumps"], _ANY_NUMBER),
    "__class__": _ANY_CLASS,
}
_NUMBER_CLASSES = {"bool", "int", "float", "bool_", "integer", "floating", "Integral", "Real"}
_OTHER_CLASSES = {"str", "bytes", "tuple", "list", "dict", "set", "frozenset", "ndarray"}
_PERCENT_FIELD = re.compile(r"%(\(\w+\))?[-\d.]*[sra]")
_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF", "LOAD_FAST")


def shown_by(codes: Iterable[CodeType], classes: Iterable[type]) -> Shows:
    """What this code could notice, erring towards more. `classes` are those that it reaches."""
    by_class = dict.fromkeys(_OTHER_CLASSES, Shows.NOTHING)
    for cls in classes:
        by_class[cls.__name__] = by_class.get(cls.__name__, Shows.NOTHING) | _shown_by_test_of(cls)
    shows = Shows.NOTHING
    for code in codes:
        if code.co_qualname.startswith("__create_fn__"):  # `dataclass` wrote it.
            continue
        found, tests = _read(code)
        shows |= found
        for *others, last in tests:
            shows |= by_class.get(last, _ANY_CLASS)  # What is not known to be a class may hold any.
            for name in others:
                shows |= by_class.get(name, _ANY_NUMBER if name in _NUMBER_CLASSES else Shows.NOTHING)
    return shows


def _shown_by_test_of(cls: type) -> Shows:
    if issubclass(cls, tuple):
        return Shows.NOTHING if cls is tuple else Shows.TUPLE
    if issubclass(cls, enum.Enum):
        return Shows.MEMBER
    is_numeric = issubclass(cls, int | float) or cls.__module__ in ("numbers", "numpy")
    return _ANY_NUMBER if is_numeric and cls.__name__ != "ndarray" else Shows.NOTHING


@functools.lru_cache(1024)
def _read(code: CodeType) -> tuple[Shows, list[list[str]]]:
    """What the code's operations and names show; and the names in each of its tests of a class."""
    steps = list(_outside_errors(code))
    shows = Shows.NOTHING
    tests = []
    test_ends = 0
    for i, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL" and step.argval == "isinstance":
            test_ends = _end_of_call(steps, i)
            tests.append(_names(steps[i:test_ends]))
        elif step.opname == "MATCH_CLASS":
            tests.append(_names(steps[:i])[-1:])
        elif step.opname == "IS_OP":
            shows |= _shown_by_is(steps[i - 1])
        elif step.opname == "BINARY_OP" and step.argrepr.endswith("="):
            shows |= Shows.SHARING
        elif isinstance(step.argval, str) and _PERCENT_FIELD.search(step.argval):
            shows |= _ANY_NUMBER
        elif step.opname == "LOAD_GLOBAL" and step.argval in _BY_BUILTIN:
            shows |= _BY_BUILTIN[step.argval] if i >= test_ends else Shows.NOTHING
        elif step.opname in _NAME_LOADS[:3]:
            shows |= _BY_NAME.get(step.argval, Shows.NOTHING)
        else:
            shows |= _BY_OPERATION.get(step.opname, Shows.NOTHING)
    if any(isinstance(keywords, tuple) and "out" in keywords for keywords in code.co_consts):
        shows |= _IN_PLACE
    return shows, tests


def _shown_by_is(operand: dis.Instruction) -> Shows:
    if operand.opname != "LOAD_CONST":
        return Shows.MEMBER | Shows.SHARING
    return Shows.NOTHING if operand.argval is None else Shows.BOOL | Shows.NUMPY_BOOL


def _names(steps: list[dis.Instruction]) -> list[str]:
    return [str(step.argval) for step in steps if step.opname.startswith(_NAME_LOADS)]


def _end_of_call(steps: list[dis.Instruction], callee: int) -> int:
    """The position of the call of what is loaded at `callee`. In the source, the two begin at the same place."""

    def start(step: dis.Instruction) -> tuple[int | None, ...]:
        return (step.positions or (None,) * 4)[::2]

    calls = (i for i in range(callee, len(steps)) if steps[i].opname == "CALL")
    return next((i for i in calls if start(steps[i]) == start(steps[callee])), callee + 1)


def _outside_errors(code: CodeType) -> Iterator[dis.Instruction]:
    """The code's instructions, without those that only make an exception and its message."""
    statement: list[dis.Instruction] = []
    for step in dis.get_instructions(code):
        statement = [] if step.opname == "RAISE_VARARGS" else [*statement, step]
        if step.opname.startswith(("POP_", "JUMP", "STORE", "DELETE", "RETURN")):
            yield from statement
            statement = []
    yield from statement
