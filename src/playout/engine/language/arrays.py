"""NumPy. Most of it is Numba's; the commonest calls are here, where they compile and run faster."""

import functools
import operator
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from playout.engine.language.arithmetic import written_as
from playout.engine.language.kinds import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NONE,
    Known,
    Refusal,
    Row,
    Slice,
    Span,
    Word,
    class_of,
    describe,
    general,
    is_number,
    is_tuple,
    item_of,
)
from playout.engine.language.sequences import insist, item
from playout.engine.language.stage import RULES, Stage, Value, rule
from playout.engine.struct import view


def numpy_call(stage: Stage, function: Any, /, *args: Value, **named: Value) -> Value:
    """A call of Numba's version of a function, which wants arrays for lists, and NumPy's types for dtypes."""
    failure = None
    for tuples_too in False, True:
        try:
            with stage.dry():
                _call(stage, function, args, named, tuples_too)
        except Exception as error:
            failure = error
        else:
            return _call(stage, function, args, named, tuples_too)
    name = getattr(function, "__name__", None) or str(function.typing_key).rpartition(".")[2].strip("')")
    given = ", ".join(describe(value.kind) for value in (*args, *named.values()))
    raise Refusal(f"compiled code has no {name} for {given or 'no arguments'}") from failure


def _call(stage: Stage, function: Any, args: Any, named: dict[str, Value], tuples_too: bool) -> Value:
    def plain(value: Value) -> Value:
        value = stage.present(value)
        kind = value.kind
        if isinstance(kind, Known | Word):
            return stage.blank(types.NumberClass(_dtype(value, None)))
        if isinstance(kind, Row) and isinstance(kind.item, types.Array) and hasattr(function, "__name__"):
            raise Refusal("Numba wants a tuple of arrays")
        if isinstance(kind, Row) or class_of(kind) is Span or (is_tuple(kind) and tuples_too):
            return as_array(stage, value)
        if is_tuple(kind):
            return stage.pack(map(plain, stage.items(value)), class_of(kind))
        return stage.number(value) if isinstance(kind, types.IntEnumMember) else value

    def ready(value: Value) -> Value:
        return stage.cast(value := plain(value), general(value.kind))

    return stage.native(function, *map(ready, args), **{name: ready(value) for name, value in named.items()})


def _dtype(dtype: Value | None, default: Any) -> Any:
    if dtype is None or dtype.kind == NONE:
        return default
    if isinstance(dtype.kind, types.DTypeSpec):
        return dtype.kind.dtype
    return from_dtype(
        np.dtype(dtype.kind.value if isinstance(dtype.kind, Known) else dtype.kind.literal_value)
    )


def attribute(stage: Stage, array: Value, name: str) -> Value:
    if name == "flat":
        return cells(stage, array)
    if name in (
        "copy",
        "sum",
        "any",
        "all",
        "max",
        "min",
        "mean",
        "dot",
        "trace",
        "diagonal",
        "astype",
        "tolist",
        "flatten",
    ):
        return stage.partial(_method, array, name)
    kind = stage.context.typing_context.resolve_getattr(array.kind, name)
    if kind is None or isinstance(kind, types.BoundFunction):
        return stage.partial(_numba_method, array, name)
    get = stage.context.get_getattr(array.kind, name)
    return stage.emit(
        kind, lambda b: stage.arena.adopt(kind, get(stage.context, b, array.kind, array.code, name))
    )


@rule()
def _numba_method(stage: Stage, array: Value, name: Value, *args: Value, **named: Value) -> Value:
    method = stage.context.typing_context.resolve_getattr(array.kind, name.kind.literal_value)
    if method is None:
        return stage.call(getattr(np, name.kind.literal_value), array, *args, **named)
    return numpy_call(stage, method, array, *args, **named)


@rule()
def _method(stage: Stage, array: Value, name: Value, *args: Value, **named: Value) -> Value:
    own = {"astype": np.array, "tolist": _to_list, "flatten": _flatten}
    return stage.call(
        own.get(name.kind.literal_value) or getattr(np, name.kind.literal_value), array, *args, **named
    )


def _flatten(array: np.ndarray) -> np.ndarray:
    return cells(array.copy())


def _to_list(array: np.ndarray) -> list[Any]:
    return [x.item() for x in array]


@rule()
def cells(stage: Stage, array: Value) -> Value:
    """An array's numbers, in one dimension."""
    if array.kind.ndim == 1:
        return array
    array = array if array.kind.layout == "C" else as_array(stage, array)
    kind = array.kind.copy(ndim=1)

    def flat(b: Any) -> Any:
        whole = stage.context.make_array(array.kind)(stage.context, b, array.code)
        return view(stage.context, b, kind, whole.data, [whole.nitems])

    return stage.emit(kind, flat)


@rule(np.empty)
def _empty(stage: Stage, shape: Value, dtype: Value | None = None) -> Value:
    lengths = [stage.index(length) for length in (stage.items(shape) if is_tuple(shape.kind) else [shape])]
    kind = types.Array(_dtype(dtype, FLOAT), len(lengths), "C")
    return stage.emit(kind, lambda b: stage.arena.array(kind, [length.code for length in lengths]))


@rule(np.full)
def _full(stage: Stage, shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    array = _empty(stage, shape, stage.blank(types.NumberClass(_dtype(dtype, _leaf(fill_value.kind)[0]))))
    stage.call(_fill, cells(stage, array), fill_value)
    return array


def _fill(flat: np.ndarray, x: Any) -> None:
    for i in range(len(flat)):
        flat[i] = x


@written_as(np.zeros)
def _zeros(shape: Any, dtype: Any = None) -> np.ndarray:
    return np.full(shape, 0.0, dtype)


@written_as(np.ones)
def _ones(shape: Any, dtype: Any = None) -> np.ndarray:
    return np.full(shape, 1.0, dtype)


def _leaf(kind: Any) -> tuple[Any, int]:
    """The dtype and the number of dimensions of nested sequences."""
    if isinstance(kind, types.Array):
        return kind.dtype, kind.ndim
    if class_of(kind) is Span:
        return INT, 1
    if is_tuple(kind) or isinstance(kind, Row):
        dtype, depth = _leaf(item_of(kind))
        return dtype, depth + 1
    if not (is_number(kind) or kind == NEVER):
        raise Refusal(f"compiled arrays hold only numbers, and this is {describe(kind)}")
    return FLOAT if kind == NEVER else INT if isinstance(kind, types.IntEnumMember) else general(kind), 0


@rule(np.array, np.copy)
def as_array(stage: Stage, x: Value, dtype: Value | None = None) -> Any:
    """A new array."""
    found, ndim = _leaf((x := stage.present(x)).kind)
    if not ndim:
        return NotImplemented
    shape = (
        stage.call(_shape, x, ndim) if not isinstance(x.kind, types.Array) else attribute(stage, x, "shape")
    )
    array = _empty(stage, shape, stage.blank(types.NumberClass(_dtype(dtype, found))))
    if x.kind == array.kind or x.kind == array.kind.copy(readonly=True):
        ends = (
            stage.emit(None, lambda b, v=v: stage.context.make_array(v.kind)(stage.context, b, v.code))
            for v in (array, x)
        )
        target, source = (end.code for end in ends)
        stage.emit(
            None, lambda b: cgutils.raw_memcpy(b, target.data, source.data, target.nitems, target.itemsize)
        )
    else:
        stage.call(_copy, array, x, ndim)
    return array


def _shape(x: Any, ndim: int) -> tuple[int, ...]:
    return (len(x),) if ndim == 1 else (len(x), *_shape(x[0], ndim - 1))


def _copy(array: np.ndarray, x: Any, ndim: int) -> None:
    insist(len(x) == len(array), "the rows differ in length")
    for i in range(len(array)):
        if ndim == 1:
            array[i] = item(x, i)
        else:
            _copy(array[i], item(x, i), ndim - 1)


@rule(np.asarray)
def _as_array_if_needed(stage: Stage, x: Value, dtype: Value | None = None) -> Value:
    is_ready = isinstance(x.kind, types.Array) and _dtype(dtype, x.kind.dtype) == x.kind.dtype
    return x if is_ready else as_array(stage, x, dtype)


def _reduce(
    function: Any, plain: Any, stage: Stage, x: Value, axis: Value | None = None, **named: Value
) -> Any:
    dtype, ndim = _leaf(x.kind)
    if named or not ndim or (axis and ndim > 2):
        return NotImplemented
    if axis and axis.kind != NONE and ndim == 2:
        return stage.call(_along, function, _as_array_if_needed(stage, x), axis)
    if plain in (min, max) and isinstance(dtype, types.Float):  # NumPy's meaning of NaN.
        return NotImplemented
    return stage.call(plain, cells(stage, _as_array_if_needed(stage, x)))


def _along(function: Any, matrix: np.ndarray, axis: int) -> np.ndarray:
    return np.array([function(line) for line in (matrix.T, matrix)[axis]])


def _total(flat: np.ndarray) -> Any:
    return sum(x.item() for x in flat)


def _count_nonzero(flat: np.ndarray) -> int:
    return sum(x != 0 for x in flat)


def _mean(flat: np.ndarray) -> float:
    return _total(flat) / len(flat)


_REDUCTIONS: dict[Any, Any] = {
    np.sum: _total,
    np.count_nonzero: _count_nonzero,
    np.mean: _mean,
    np.any: any,
    np.all: all,
    np.min: min,
    np.max: max,
}
RULES.update(
    {function: functools.partial(_reduce, function, plain) for function, plain in _REDUCTIONS.items()}
)


@written_as(np.diagonal)
def _diagonal(matrix: np.ndarray) -> np.ndarray:
    return np.diag(matrix)


@written_as(np.trace)
def _trace(matrix: np.ndarray) -> Any:
    return sum(matrix[i, i].item() for i in range(min(matrix.shape)))


@written_as(np.dot)
def dot(a: Any, b: Any) -> Any:
    """For vectors and matrices of any dtype, where Numba wants floats and BLAS."""
    a, b = np.asarray(a), np.asarray(b)
    if len(a.shape) == 2:
        return np.array([dot(row, b) for row in a])
    if len(b.shape) == 2:
        return np.array([dot(a, column) for column in b.T])
    return sum(x * y for x, y in zip(a, b, strict=True))


@rule(np.clip)
def _clip(stage: Stage, x: Value, low: Value, high: Value) -> Value:
    x = x if low.kind == NONE else stage.call(np.maximum, x, low)
    return x if high.kind == NONE else stage.call(np.minimum, x, high)


def key_for(stage: Stage, key: Value) -> Value:
    """A subscript as Numba wants it."""
    key = stage.present(key)
    if is_tuple(key.kind):
        parts = stage.items(key)
        return stage.pack(
            key_for(stage, as_array(stage, part) if is_tuple(part.kind) else part) for part in parts
        )
    if class_of(key.kind) is Slice:
        parts = [part if part.kind == NONE else stage.number(stage.index(part)) for part in stage.items(key)]
        return stage.native(slice, *(parts[:2] if parts[2].kind == NONE else parts))
    if class_of(key.kind) in (list, Span):
        return as_array(stage, key)
    if general(key.kind) == BOOL or isinstance(key.kind, Row):
        raise Refusal(f"compiled code cannot index an array with {describe(key.kind)} like this one")
    return stage.number(stage.index(key)) if is_number(key.kind) else key


def store(stage: Stage, array: Value, key: Value, value: Value) -> Value:
    if not array.kind.mutable:
        raise Refusal("this changes an array that belongs to a parameter or a global")
    value, dtype = stage.present(value), array.kind.dtype
    if not is_number(value.kind):
        value = _as_array_if_needed(stage, value)
    elif isinstance(dtype, types.Integer):
        value = stage.call(as_dtype(dtype).type, value)
    else:
        value = stage.cast(value, dtype)
    return stage.native(operator.setitem, array, key_for(stage, key), value)


def update(stage: Stage, op: Any, array: Value, other: Value) -> Value:
    """`array += other`, and the like."""
    result = numpy_call(stage, op, array, other)
    if isinstance(result.kind.dtype, types.Float) and not isinstance(array.kind.dtype, types.Float):
        raise Refusal("this stores floats in an array of ints")
    store(stage, array, stage.pack([None] * 3, Slice), result)
    return array
