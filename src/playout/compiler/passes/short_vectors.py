"""NumPy's operations on an agent's rows, as plain loops whose results lie on the stack.

An agent makes several vectors at each step, each as long as its list of actions. Allocating one takes longer than all
the rest of the step. These loops stand in for operations that the catalogue has already checked, and give the same
results. A vector that is long, or that might outlive its place on the stack, is allocated as usual.
"""

import collections
import functools
import operator
from typing import Any

import numpy as np
from numba import types

from playout.compiler.language.forms import is_ndarray
from playout.compiler.language.operations import FLOAT, INT
from playout.compiler.language.records import parts
from playout.compiler.numba_internals import build_definitions, compute_cfg_from_blocks, ir
from playout.compiler.passes.editing import METHOD, global_name, operation, read_by
from playout.runtime.faults import Differs
from playout.runtime.jit import inlined
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, view

_LONGEST = 64


@inlined
def _vector(spare: np.ndarray, length: int) -> np.ndarray:
    return spare[: np.uint64(length)] if length <= len(spare) else np.empty(length, spare.dtype)


@inlined
def _indices(vector: np.ndarray) -> range:
    """They are unsigned, which spares a test for negative ones."""
    return range(np.uint64(len(vector)))


@inlined
def _checked(position: int, length: int) -> np.uint64:
    if np.uint64(position) < np.uint64(length):
        return np.uint64(position)
    if not -length <= position < 0:
        raise IndexError
    return np.uint64(position + length)


@inlined
def _take(vector: np.ndarray, positions: np.ndarray, spare: np.ndarray) -> np.ndarray:
    taken = _vector(spare, len(positions))
    for i in _indices(positions):
        taken[i] = vector[_checked(positions[i], len(vector))]
    return taken


@inlined
def _take_from_row(matrix: np.ndarray, key: tuple[int, np.ndarray], spare: np.ndarray) -> np.ndarray:
    return _take(matrix[_checked(key[0], len(matrix))], key[1], spare)


@inlined
def _compress(vector: np.ndarray, mask: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """The mask's length has been checked."""
    kept = _vector(spare, len(mask))
    count = 0
    for i in _indices(mask):
        kept[np.uint64(count)] = vector[i]
        count += mask[i]
    return kept[: np.uint64(count)]


@inlined
def _flatnonzero(mask: np.ndarray, spare: np.ndarray) -> np.ndarray:
    positions = _vector(spare, len(mask))
    count = 0
    for i in _indices(mask):
        positions[np.uint64(count)] = i
        count += mask[i]
    return positions[: np.uint64(count)]


@inlined
def _nonzero(mask: np.ndarray, spare: np.ndarray) -> tuple[np.ndarray]:
    return (_flatnonzero(mask, spare),)


def _named(function: Any, *words: Any) -> Any:
    """The function, compiled under a name that tells it from others of the same source."""
    function.__qualname__ = "_".join([function.__name__, *map(str, words)])
    return inlined(function)


@inlined
def _cell(vector: np.ndarray, positions: np.ndarray | None, i: int) -> Any:
    return (
        vector[np.uint64(i)] if positions is None else vector[_checked(positions[np.uint64(i)], len(vector))]
    )


@functools.cache
def _extreme(name: str) -> Any:
    """`max`, `min`, `argmax` or `argmin` of `vector`, or of `vector[positions]`. The first NaN beats every number."""
    beats = operator.gt if name.endswith("max") else operator.lt
    part = int(name.startswith("arg"))

    def extreme(vector: np.ndarray, positions: np.ndarray | None) -> Any:
        length = len(vector) if positions is None else len(positions)
        if length == 0:
            raise ValueError
        best = _cell(vector, positions, 0)
        position = 0
        has_nan = best != best
        for i in range(1, length):
            x = _cell(vector, positions, i)
            position = i if beats(x, best) else position
            best = x if beats(x, best) else best
            has_nan |= x != x
        if has_nan:
            position = 0
            best = _cell(vector, positions, 0)
            while best == best:
                position += 1
                best = _cell(vector, positions, position)
        return (best, position)[part]

    return _named(extreme, name)


@functools.cache
def _extreme_of_all(name: str) -> Any:
    extreme = _extreme(name)

    def extreme_of_all(vector: np.ndarray) -> Any:
        return extreme(vector, None)

    return _named(extreme_of_all, name)


@functools.cache
def _extreme_in_row(name: str) -> Any:
    extreme = _extreme(name)

    def extreme_in_row(matrix: np.ndarray, key: tuple[int, np.ndarray]) -> Any:
        return extreme(matrix[_checked(key[0], len(matrix))], key[1])

    return _named(extreme_in_row, name)


@functools.cache
def _cell_by_cell(op: Any, vectors: tuple[bool, ...]) -> Any:
    """A function of one or two operands, of which `vectors` says which are not numbers."""

    def of_vector(a: Any, spare: np.ndarray) -> np.ndarray:
        result = _vector(spare, len(a))
        for i in _indices(a):
            result[i] = op(a[i])
        return result

    def of_vector_and_number(a: Any, b: Any, spare: np.ndarray) -> np.ndarray:
        result = _vector(spare, len(a))
        for i in _indices(a):
            result[i] = op(a[i], b)
        return result

    def of_number_and_vector(a: Any, b: Any, spare: np.ndarray) -> np.ndarray:
        result = _vector(spare, len(b))
        for i in _indices(b):
            result[i] = op(a, b[i])
        return result

    def of_vectors(a: Any, b: Any, spare: np.ndarray) -> np.ndarray:
        if len(a) != len(b):
            raise Differs("two vectors of different lengths are combined")
        result = _vector(spare, len(a))
        for i in _indices(a):
            result[i] = op(a[i], b[i])
        return result

    forms: dict[tuple[bool, ...], Any] = {
        (True,): of_vector,
        (True, False): of_vector_and_number,
        (False, True): of_number_and_vector,
        (True, True): of_vectors,
    }
    return _named(forms[vectors], op.__name__)


_COMPARISONS = {
    "_ == _": np.equal,
    "_ != _": np.not_equal,
    "_ < _": np.less,
    "_ <= _": np.less_equal,
    "_ > _": np.greater,
    "_ >= _": np.greater_equal,
    "np.isfinite": np.isfinite,
}
_ON_FLOATS = {
    "_ + _": np.add,
    "_ - _": np.subtract,
    "_ * _": np.multiply,
    "_ / _": np.divide,
    "np.exp": np.exp,
    "np.sqrt": np.sqrt,
}
_OPERATORS = {"_ + _": operator.add, "_ - _": operator.sub, "_ * _": operator.mul, "_ / _": operator.truediv}
_EXTREMES = {
    f"{prefix}{name}": name for prefix in ("np.", METHOD) for name in ("max", "min", "argmax", "argmin")
}


def _is_vector(kind: Any, *dtypes: Any) -> bool:
    return is_ndarray(kind) and kind.ndim == 1 and kind.dtype in (dtypes or (INT, FLOAT, types.boolean))


def _loop_for_subscript(items: Any, key: Any) -> Any:
    if _is_vector(items):
        return _take if _is_vector(key, INT) else _compress if _is_vector(key, types.boolean) else None
    is_matrix = is_ndarray(items) and items.ndim == 2 and items.dtype in (INT, FLOAT, types.boolean)
    is_pair = isinstance(key, types.Tuple) and len(key) == 2
    return _take_from_row if is_matrix and is_pair and key[0] == INT and _is_vector(key[1], INT) else None


def _loop_for_call(name: str, operands: list[Any], result: Any) -> Any:
    if len(operands) == 1 and _is_vector(operands[0], types.boolean):
        return {"np.flatnonzero": _flatnonzero, "np.nonzero": _nonzero, "np.where": _nonzero}.get(name)
    vectors = tuple(_is_vector(kind, INT, FLOAT) for kind in operands)
    if not any(vectors) or not all(
        is_vector or kind in (INT, FLOAT) for is_vector, kind in zip(vectors, operands)
    ):
        return None
    if name in _EXTREMES and len(operands) == 1:
        return _extreme_of_all(_EXTREMES[name])
    op = _COMPARISONS.get(name) or (_is_vector(result, FLOAT) and _ON_FLOATS.get(name))
    return _cell_by_cell(op, vectors) if op and op.nin == len(operands) else None


class ShortVectors:
    """Lowers the operations that it knows, for the function that `lower` is lowering."""

    def __init__(self, lower: Any) -> None:
        self.lower = lower
        self.function = lower.func_ir.func_id.func
        self.definitions = build_definitions(lower.blocks)
        self.users = collections.defaultdict(list)
        for block in lower.blocks.values():
            for statement in block.body:
                for var in () if isinstance(statement, ir.Del) else read_by(statement):
                    self.users[var.name].append(statement)
        self.found: dict[int, Any] = {}  # By the identity of a call, its value if that was worked out early.

    def emit(self, kind: Any, expr: Any) -> Any:
        """The value of an expression of this type, or None to leave it to Numba."""
        if id(expr) in self.found:
            return self.found.pop(id(expr))
        if expr.op == "getitem":
            variables = [expr.value, expr.index]
            loop = _loop_for_subscript(*map(self.type_of, variables))
            if (
                loop in (_take, _take_from_row)
                and kind.dtype != types.boolean
                and (user := self.extreme_of(expr))
            ):
                name = _EXTREMES[str(global_name(self.callee(user.value)))]
                loop = _extreme(name) if loop is _take else _extreme_in_row(name)
                self.found[id(user.value)] = self.call(loop, variables, self.type_of(user.target), expr)
                return self.lower.context.get_constant_null(kind)
        elif expr.op == "call" and not (expr.kws or expr.vararg):
            variables = expr.args
            callee = self.callee(expr)
            name = global_name(callee) or ""
            if name in _OPERATORS and callee.value is not self.function.copies.binary(_OPERATORS[name]):
                return None  # It works in place.
            loop = _loop_for_call(name, [*map(self.type_of, variables)], kind)
        else:
            return None
        return loop and self.call(loop, variables, kind, expr)

    def callee(self, call: Any) -> Any:
        return self.definitions.get(call.func.name, [None])[0]

    def extreme_of(self, expr: Any) -> Any:
        """The statement that finds an extreme of this expression, if nothing else uses it. Then it need not be made."""
        body = self.lower.blocks[self.label_of(expr)].body
        statement = next(each for each in body if getattr(each, "value", None) is expr)
        while statement.target.is_temp and len(users := self.users[statement.target.name]) == 1:
            [statement] = users
            if not (isinstance(statement, ir.Assign) and any(statement is each for each in body)):
                break
            if not isinstance(call := statement.value, ir.Var):
                is_plain_call = (
                    operation(call) == "call" and len(call.args) == 1 and not (call.kws or call.vararg)
                )
                return statement if is_plain_call and global_name(self.callee(call)) in _EXTREMES else None
        return None

    def label_of(self, expr: Any) -> int:
        blocks = self.lower.blocks
        return next(label for label in blocks if any(expr is each for each in blocks[label].find_exprs()))

    def borrowed(self, value: Any, kind: Any) -> Any:
        """The value with arrays that own nothing, so that a loop counts no references to them."""
        lower = self.lower
        if isinstance(kind, types.BaseTuple):
            items = zip(cgutils.unpack_tuple(lower.builder, value), kind)
            return lower.context.make_tuple(lower.builder, kind, [self.borrowed(*item) for item in items])
        if not is_ndarray(kind):
            return value
        array = lower.context.make_array(kind)(lower.context, lower.builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    def type_of(self, var: Any) -> Any:
        return types.unliteral(self.lower.typeof(var.name))

    def call(self, loop: Any, variables: list[Any], result: Any, expr: Any) -> Any:
        lower = self.lower
        context = lower.context
        kinds = [*map(self.type_of, variables)]
        values = [
            self.borrowed(
                context.cast(lower.builder, lower.loadvar(var.name), lower.typeof(var.name), kind), kind
            )
            for var, kind in zip(variables, kinds)
        ]
        if made := next(filter(is_ndarray, parts(result)), None):
            kinds.append(types.Array(made.dtype, 1, "C"))
            length = _LONGEST if self.may_use_stack(expr) else 0
            cells = cgutils.alloca_once(lower.builder, context.get_data_type(made.dtype), _LONGEST)
            values.append(view(context, lower.builder, kinds[-1], cells, [WORD(length)]))
        callee = context.typing_context.resolve_value_type(loop)
        signature = context.typing_context.resolve_function_type(callee, tuple(kinds), {})
        values = [context.cast(lower.builder, *given) for given in zip(values, kinds, signature.args)]
        value = context.get_function(callee, signature)(lower.builder, values)
        return context.cast(lower.builder, value, signature.return_type, result)

    def may_use_stack(self, expr: Any) -> bool:
        """Whether the result is out of use before the function returns, and before the expression is met again.

        Only a container, or a variable with several definitions, can carry an array into a loop's next round.
        """
        lower = self.lower
        kinds = lower.fndesc.typemap
        lists = (part for kind in kinds.values() for part in parts(kind) if isinstance(part, types.List))
        if _holds_array(lower.fndesc.restype) or any(map(_holds_array, lists)):
            return False
        if getattr(self.function, "replaces_arrays", False):  # That tells a new array by its being allocated.
            return False
        loops = compute_cfg_from_blocks(lower.blocks).in_loops(self.label_of(expr))
        repeated = (lower.blocks[inner] for loop in loops for inner in loop.body)
        assigned = {statement.target.name for block in repeated for statement in block.find_insts(ir.Assign)}
        return not any(len(self.definitions[name]) > 1 and _holds_array(kinds[name]) for name in assigned)


def _holds_array(kind: Any) -> bool:
    """An iterator over an array counts."""
    return any(isinstance(part, types.Array) or hasattr(part, "array_type") for part in parts(kind))
