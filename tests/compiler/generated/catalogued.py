"""Uses of the entries in the engine's catalogue, which lists all that compiles."""

import warnings
from collections import deque
from collections.abc import Iterator

import numpy as np

from tests.compiler.generated import setting

_SHAPED = ["$ints", "$floats", "$matrix"]
OPERANDS = {
    "any": ["$int", "$int", "$int", "$point"],
    "none": ["None"],
    "bool": ["$bool"],
    "int": ["$index", "$count", "$int", "2"],
    "number": ["$int", "$float", "$ints[$index]", "$small[$index]"],
    "number64": ["$int", "$float"],
    "text": ["$text", "$word", '"12"', '"same"', '"stable"', '"right"'],
    "slice": ["$index:", ":$int", "::-1"],
    "range": ["range($index, 6, 2)"],
    "tuple": ["$tuple"],
    "record": ["$point", "$stock", "rng.random()"],  # Exact methods hold that draw as a record.
    "list": ["items"],
    "sequence": ["$list", "$tuple"],
    "dict": ["$dict"],
    "set": ["seen", "$set", "$frozen"],
    "own_set": ["seen"],
    "queue": ["queue"],
    "whole": ["$int", "$long"],
    "texts": ["NAMES", "$word"],
    "matrix64": ["$matrix"],
    "iterator": ["iter(list($list))"],  # A list that is extended by its own iterator grows for ever.
    "items": ["$items", "$ints"],
    "function": ["abs", "lambda v: v % 3"],
    "ndarray": [*_SHAPED, "$small"],
    "writable": ["cells", "levels", "grid"],
    "flat": ["grid.flat"],
    "index": ["$index", "$index:", "$flags", "$index, $index"],
    "shape": ["3", "$count", "(3, $count)", "-1"],
    "dtype": ["int", "float", "np.int8", "np.int32", "np.float32"],
    "arrays": ["($ints, $ints)", "($floats, $ints)", "($matrix, $matrix)"],
    "array": [*_SHAPED, "$small", "$flags", "$list"],
    "vector": ["$ints", "$floats", "$small", "$list"],
    "matrix": ["$matrix", "state.board"],
    "int_array": ["$matrix", "state.board"],
    "int_vector": ["($ints % 3)", "(1, $count)"],
    "array64": _SHAPED,
    "vector64": ["$ints", "$floats"],
    "float_array": ["$floats", "($matrix / 2 + np.eye(3) * 40)"],
}
"""For each kind of operand in the catalogue, the templates that may stand for it."""


def template(entry, chooser):
    """The entry on random kinds of operands, with some of the optional ones."""
    needed = sum(not parameter.is_optional for parameter in entry.parameters)
    parameters = entry.parameters[: chooser.randint(needed, len(entry.parameters))]
    return entry.write([chooser.choice(OPERANDS[chooser.choice(given.kinds)]) for given in parameters])


def shown(use, prelude):
    """A statement after which a wrong value of `use` shows; or None if Python refuses it in a sample state."""
    model = setting.WithArrays()
    state = model.start(None)._replace(a=2, b=1, cells=np.array([2, 0, 1]))
    scope = {**vars(setting), "self": model, "state": state, "rng": setting.po.Random(0)}
    is_statement = " = " in use or use.startswith("del ")
    try:
        with warnings.catch_warnings(action="error"):
            exec(f"{prelude}\n{'' if is_statement else 'result = '}{use}", scope)
    except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError, Warning):
        return None
    if is_statement or scope["result"] is None:
        return use
    if use.startswith("np.empty"):  # Its cells may hold anything.
        return f"a += {use}.size"
    return f"result = {use}\n{_observed('result', scope['result'])}"


def _observed(name, value):
    """A statement that adds `name`, whose value is like `value`, to the program's result."""
    match value:
        case bool() | int() | np.bool_() | np.integer():
            return f"a += int({name})"
        case float() | np.floating():
            return f"y += float({name})"
        case str():
            return f"b += spelling({name})"
        case np.ndarray():
            total = "y += blend" if value.dtype.kind == "f" else "b += digest"
            return f"a += len({name})\n{total}({name}.ravel())"
        case set() | frozenset() | dict():
            return f"b += digest(sorted({name}))"
        case np.iinfo() | np.finfo():
            return f"y += float({name}.max)"
        case np.dtype():
            return f"a += np.zeros(2, {name}).size"
        case slice():
            return f"b += digest([1, 2, 3, 4][{name}])"
        case tuple([*items]) if len({type(item) for item in items}) > 1:
            return "\n".join(_observed(f"{name}[{i}]", item) for i, item in enumerate(items))
        case list() | tuple() | range() | Iterator() | deque() | np.flatiter():
            part = f"part_of_{name.partition('[')[0]}"
            lines = _observed(part, next(iter(value), 0)).splitlines()
            return "\n    ".join([f"for {part} in {name}:", "a, y = a % 1009 * 3, y / 2", *lines])
    return _observed(f"{name}.count", value.count)
