"""Going through, making, indexing and changing tuples and lists in compiled code."""

import functools
import operator
from typing import Any

from numba import TypingError, types
from numba.extending import intrinsic, lower_cast

from playout.compiler.language.conversions import as_array, narrowed
from playout.compiler.language.forms import array_type
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import (
    EMPTY_LIST,
    LONG,
    LookupType,
    LooseTuple,
    SetType,
    as_list,
    as_loose_tuple,
    common,
    held,
    is_list,
    is_list_as_tuple,
    is_number,
    is_set,
    is_text,
    is_tuple,
    list_of_fields,
    opened,
    retyped,
    same,
    uniform,
)
from playout.compiler.language.lists import temporary
from playout.compiler.language.operations import (
    INT,
    Operation,
    cast_to,
    compiled_lambda,
    emit_call,
    present,
    wide,
)
from playout.compiler.language.strings import letters_of
from playout.compiler.numba_internals import as_dtype, impl_ret_borrowed
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, StructType, view

SET_ORDER = (
    "this goes through a set, whose order compiled code does not know; write sorted(...) around the set"
)
ORDERS = operator.lt, operator.le, operator.gt, operator.ge


@Operation
def iterable(x: Any) -> Any:
    """What a loop goes through."""
    x = present(x)
    if is_text(x):
        return letters_of, x
    if is_set(x):
        raise TypingError(SET_ORDER)
    return keys_of if isinstance(x, LookupType) else uniform if is_tuple(x) else same, x


@Operation
def truth(x: Any) -> Any:
    """What has the truth of `x` in Numba, which would take a list for an array."""
    if isinstance(x, types.Optional):
        return _is_true
    is_sized = isinstance(x, LookupType | types.List) or is_list(x) or is_set(x) or is_text(x)
    return len if is_sized else bool if x == LONG else same


unwrap = Operation(lambda x: (same, present(x)))


@inline_jit
def _is_true(x: Any) -> bool:
    return x is not None and bool(truth(unwrap(x)))


@Operation
def unordered(x: Any) -> Any:
    """What a loop goes through, where the order does not matter."""
    x = present(x)
    if isinstance(x, types.Set):
        return _items_of_native_set, x
    return _items_of_set if isinstance(x, SetType) else iterable, x


_items_of_native_set = inline_jit(lambda items: list(items))
_items_of_set = inline_jit(lambda items: iterable(held(items)))


@Operation
def unless_drawing(items: Any, *variables: Any) -> Any:
    """The items of a loop that uses these variables. If one is `rng`, a set's order would decide that of the draws."""
    structs = (kind for kind in variables if isinstance(kind, StructType))
    if is_set(present(items)) and any("stands_for" not in vars(kind.instance_class) for kind in structs):
        raise TypingError(SET_ORDER)
    return first_of


@intrinsic
def first_of(typing: Any, *operands: Any) -> Any:
    """Unlike a compiled function, it may hand on an iterator."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, operands[0], builder.extract_value(args[0], 0))

    return operands[0](types.StarArgTuple.from_types(operands)), emit


_as_empty_list = retyped(lambda kind: EMPTY_LIST)
empty_list = inline_jit(lambda: _as_empty_list(()))


@functools.cache
def relisting(item: Any) -> Any:
    """What makes a tuple of any length, with items of this type, of a sequence or a set."""
    source = "as_tuple([cast(x) for x in unordered(items)])"
    return compiled_lambda("items", source, as_tuple=as_loose_tuple, cast=cast_to(item), unordered=unordered)


@lower_cast(LooseTuple, LooseTuple)
def _widen_items(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return temporary(builder, target, emit_call(context, builder, relisting(target.dtype), [source], [value]))


_is_empty = inline_jit(lambda items: len(items) == 0)
is_empty_list = Operation(lambda x: is_list(x) and _is_empty)


@inline_jit
def require_same_length(a: Any, b: Any) -> None:
    if len(a) != len(b):
        raise ValueError


@inline_jit
def keys_of(table: Any) -> Any:
    return iterable(opened(table)[0])


@inline_jit
def _list_of_items(items: Any) -> Any:
    return [x for x in iterable(items)]  # noqa: C416


@inline_jit
def _list_copy(items: Any) -> Any:
    return as_list(items).copy()


@Operation
def new_list(items: Any) -> Any:
    """`list(items)`. Where the length is known, the list need not grow."""
    if is_tuple(items := present(items)) and len(items) and common(items):
        return list_of_fields, items
    return _list_copy if isinstance(items, types.List) else _list_of_items, items


@Operation
def own_list(items: Any) -> Any:
    """`list(items)`, where nothing else refers to them."""
    return as_list if isinstance(items, types.List) else new_list


@inline_jit
def new_tuple(items: Any) -> Any:
    return as_loose_tuple(new_list(items))


@inline_jit
def _columns(rows: Any) -> Any:
    width = min([len(row) for row in rows]) if len(rows) else 0
    return [as_loose_tuple([row[i] for row in rows]) for i in range(width)]


_zipped = inline_jit(lambda rows: list(zip(*rows)))
transposed = Operation(lambda rows: _zipped if is_tuple(rows) else _columns)
"""`zip(*rows)`. Numba's takes only a tuple."""


@inline_jit
def all_fields(items: Any) -> Any:
    return items[:]


@Operation
def whole(items: Any) -> Any:
    """`items[:]`. That of a list which is a parameter may be changed."""
    return new_list if is_list(items) else all_fields


@Operation
def subscript(items: Any, key: Any) -> Any:
    """The key of `items[key]`. A sequence takes a bool for an int, and refuses None."""
    if isinstance(items, LookupType):
        return second
    if key == LONG:
        return second, items, INT
    if isinstance(key, types.Boolean) and (is_list(items) or not isinstance(items, types.Array)):
        return second, items, INT
    if isinstance(present(items), types.NumpyFlatType):
        return _flat_position, present(items), wide(key)
    if any(map(_is_mask, key if is_tuple(key) else [key])):
        return _masking(key)
    if isinstance(key, types.Optional):
        return second, items, key.type
    if is_tuple(key) and any(isinstance(part, types.Optional) or part == LONG for part in key):
        return second, items, types.Tuple([INT if part == LONG else present(part) for part in key])
    return second


def _is_mask(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.boolean


@functools.cache
def _masking(key: Any) -> Any:
    """Numba lets a mask be shorter than its axis."""
    axis, mask = (
        next((i, f"key[{i}]") for i, x in enumerate(key) if _is_mask(x)) if is_tuple(key) else (0, "key")
    )
    return compiled_lambda(
        "array, key", f"(require(len({mask}) == array.shape[{axis}]), key)[1]", require=_require_index
    )


@inline_jit
def _require_index(is_valid: bool) -> None:
    if not is_valid:
        raise IndexError


@inline_jit
def _flat_position(cells: Any, position: int) -> int:
    """Numba neither checks it nor counts from the end."""
    _require_index(-len(cells) <= position < len(cells))
    return position + len(cells) * (position < 0)


@Operation
def require_unchanging(items: Any) -> Any:
    """`reversed` makes a copy of a list, which would miss later changes."""
    if type(present(items)) is types.List:
        raise TypingError("reversed() of a list is kept for later; write [::-1]")
    return len


@Operation
def sliceable(items: Any) -> Any:
    return new_list if is_list_as_tuple(items) else same, present(items)


@intrinsic
def _on_stack(typing: Any, items: Any) -> Any:
    kind = types.Array(types.float64, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cells = cgutils.alloca_once_value(builder, args[0])
        return view(context, builder, kind, cells, [WORD(len(items))])

    return kind(types.UniTuple(types.float64, len(items))), emit


@intrinsic
def with_item(typing: Any, items: Any, position: Any, x: Any) -> Any:
    """A tuple of like items, with one replaced. Numba's `tuple_setitem` would free its lists and arrays twice."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cells = cgutils.alloca_once_value(builder, args[0])
        builder.store(args[2], builder.gep(cells, [WORD(0), args[1]], inbounds=True))
        return impl_ret_borrowed(context, builder, items, builder.load(cells))

    return items(items, INT, items.dtype), emit


@Operation
def chances(p: Any) -> Any:
    """The probabilities of a draw. A tuple becomes an array that lasts only for the call."""
    return _on_stack if is_tuple(p) and len(p) and all(map(is_number, p)) else same


@Operation
def storable(target: Any, x: Any) -> Any:
    """`x`, on its way into a list or an array. Numba would cut a float short to fit it in a list of ints."""
    item: Any = getattr(target := present(target), "dtype", None)
    if isinstance(target, LooseTuple | LookupType):
        raise TypingError(
            f"compiled code cannot fill a {'tuple' if isinstance(target, LooseTuple) else 'dict'}"
        )
    if isinstance(target, types.NumpyFlatType) and not target.array_type.mutable:
        raise TypingError("this changes a parameter or a global")  # Numba would let it.
    if isinstance(x, types.Optional) and isinstance(target, types.List) and item == x.type:
        return second, target, item
    if x == LONG and item != LONG and item is not None and item.is_precise():
        return storable, target, INT
    if isinstance(target, types.List) and item.is_precise() and common([item, x]) != item:
        advice = "; begin the list with floats, such as [0.0] * n" if isinstance(x, types.Float) else ""
        raise TypingError(f"{x} is stored in a list of {item}{advice}")
    item = getattr(target, "array_type", target).dtype if isinstance(target, types.NumpyFlatType) else item
    if not isinstance(target, types.Array | types.NumpyFlatType) or not item.is_precise():
        return second
    if array_type(x := present(x)):
        return _fitting(item, "narrowed(as_array(x), dtype)"), target, x
    is_narrow = isinstance(item, types.Integer) and is_number(x) and item != x
    return _fitting(item, "narrowed(x, dtype)") if is_narrow else second, target, x


@functools.cache
def _fitting(item: Any, expression: str) -> Any:
    return compiled_lambda(
        "target, x", expression, narrowed=narrowed, as_array=as_array, dtype=as_dtype(item).type
    )


@inline_jit
def second(target: Any, x: Any) -> Any:
    return x
