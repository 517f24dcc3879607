"""The list of all that compiles, in the notation of `forms`. Anything else runs in the interpreter.

For all operands of its kinds, an entry gives the answer of Python and NumPy, or else it raises, which leaves that
call to the interpreter. So before you add one, read Numba's code for it with these in mind: empty input, NaN,
overflow, small dtypes, shapes that do not match, and whether the result is a view. The tests run every entry.
"""

import bisect
import collections
import copy
import dataclasses
import functools
import heapq
import inspect
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language import array_functions, deques, joining, maths, numerics, records, sets, texts
from playout.compiler.language.conversions import as_array, narrowed, new_array
from playout.compiler.language.elementwise import elementwise, stored_in
from playout.compiler.language.forms import ARRAY_LIKE, Entry, is_ndarray
from playout.compiler.language.operations import Operation, compiled_lambda, present

ENTRIES: list[Entry] = []


def _add(*texts: str, function: Any = None, each: str = "") -> None:
    """List these forms, for `each` of the words that may stand for `{}`."""
    ENTRIES.extend(Entry(text.format(word), function) for word in each.split() or [""] for text in texts)


def _add_with_method(name: str, operands: str, function: Any) -> None:
    """List `np.name(array, ...)` and `array.name(...)`."""
    first, _, rest = operands.partition(", ")
    _add(f"np.{name}({operands})", f"{first}.{name}({rest})", function=function)


# Python's operators and built-ins. `passes.substitution` says which function stands for each.

_add("number {} number", each="+ - * / // % ** & | ^ << >> < <= > >=")
_add("ndarray {} number|array", "number|array {} ndarray", each="+ - * / // % ** & | ^ << >> < <= > >=")
_add("vector|matrix @ vector|matrix")
_add("sequence + items", "sequence * int|bool", "int * list")
_add("text + text", "text * int")
_add("record {} any", each="+ - *")  # Where the class defines it.
_add("set {} set", each="& | ^ - < <= > >=")
_add("tuple|record {} tuple|record", "list {} list", "text {} text", each="< <= > >=")
_add("record {} number", "number {} record", each="< <= > >=")  # What rng.random() gives in exact methods.
_add("any == any", "any != any", "any is any", "any is not any", "any in items|set")
_add("{}number|ndarray", each="- + ~")
_add("not any")

_add("sequence|record[int|slice]", "text[int|slice]", "dict[any]", "ndarray[index]", "flat[int]")
_add("list[int] = any", "writable[index] = number|array", "flat[int] = number", "del list[int]")

_add(
    "len(items|set)", "bool(any)", "int(number|text)", "str(int|text)", "float(number)", "abs(number|ndarray)"
)
_add("round(number, int?)", "pow(number, number)", "divmod(number, number)")
_add("range(int|bool, int|bool?, int|bool?)", "slice(int|none, int|none?, int|none?)")
_add(
    "list(items?)",
    "tuple(items)",
    "set(items|set?)",
    "frozenset(items|set?)",
    "dict(dict?)",
    "Counter(items?)",
)
_add("enumerate(items, int?)", "zip(*items)", "reversed(items)", "iter(sequence|range)", "next(iterator)")
_add("itertools.product(*items)", "sorted(items|set, key=function|none?, reverse=bool?)")
_add("itertools.{}(items, int)", each="combinations permutations")  # Where the int is written out.
_add("itertools.pairwise(items)", "itertools.accumulate(items)")
_add("bisect.{}(sequence, any)", each="bisect_left bisect_right")
_add("bisect.insort(list, any)", "heapq.heapify(list)", "heapq.heappop(list)", "heapq.heappush(list, any)")
_add("sum(items|set, start=any?)", "any(items|set)", "all(items|set)", "math.prod(items|set)")
_add("{}(items|set)", "{}(number|tuple|record, number|tuple|record, *number|tuple|record)", each="min max")
_add("copy.copy(any)", "copy.deepcopy(any)", "dataclasses.astuple(record)")
_add("dataclasses.replace(record)", "isinstance(any, (str, np.ndarray))")

_add("math.{}(number)", each="sqrt exp expm1 log2 log10 log1p fabs gamma lgamma erf erfc degrees radians")
_add("math.{}(number)", each="sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
_add("math.{}(number)", each="floor ceil isnan isinf isfinite")
_add("math.trunc(number64)")
_add("math.{}(number, number)", each="pow hypot atan2 copysign fmod")
_add("math.log(number, number?)", "math.isclose(number, number, rel_tol=number?, abs_tol=number?)")
_add("math.comb(int, int)", "math.factorial(int)", "math.gcd(int, int)")

# Methods that Numba gives. Those of dicts and of the user's classes are found by `compiler.copies`.

_add("list.append(any)", "list.extend(sequence|range|ndarray|iterator)", "list.insert(int, any)")
_add("list.pop(int?)", "list.remove(any)", "list.reverse()", "list.clear()", "list.copy()")
_add("own_set.{}(any)", each="add discard remove")
_add("own_set.update(own_set|sequence|range)", "own_set.clear()")
_add("deque(items?)", "queue[int]", "queue[int] = any", "queue.append(any)", "queue.extend(sequence|range)")
_add("queue.pop()", "queue.clear()")
_add("queue.popleft()", function=deques.pop_left)
_add("queue.appendleft(any)", function=deques.append_left)
_add("range.{}", each="start stop step")

# Methods of playout's own.
for _name, _function in sets.METHODS.items():
    _add(f"set.{_name}(set|items)", function=_function)
_add("set.copy()", function=records.shallow_copy)
for _name in "count", "find", "index":
    _add(f"text.{_name}(text)", function=texts.METHODS[_name])
for _name in "startswith", "endswith":
    _add(f"text.{_name}(text|texts)", function=texts.METHODS[_name])
_add("text.join(texts|text)", function=texts.METHODS["join"])
_add("text.replace(text, text, int?)", function=texts.METHODS["replace"])
_add("whole.bit_count()", function=maths.INT_METHODS["bit_count"])
_add("whole.bit_length()", function=maths.INT_METHODS["bit_length"])

# NumPy: making arrays.

_add("ndarray.{}", each="shape size ndim dtype T flat")
_add("np.array(array, dtype=dtype?)", function=new_array)
_add("np.asarray(array)", function=as_array)
_add("np.asarray(array, dtype=dtype)", function=narrowed)
_add("ndarray.astype(dtype=dtype)", function=new_array)
_add_with_method("copy", "array", new_array)
_add("np.{}(shape=shape, dtype=dtype?)", "np.{}_like(array, dtype=dtype?)", each="zeros ones empty")
_add("np.full(shape=shape, fill_value=number)")
_add("np.full(shape=shape, fill_value=number, dtype=dtype)", function=numerics.full)
_add("np.full_like(array, fill_value=number)", function=numerics.full_like)
_add("np.eye(int, M=int?, k=int?, dtype=dtype?)", "np.identity(int, dtype=dtype?)")
_add("np.arange(number64|int, number64|int?, number64|int?)", function=numerics.arange)
_add("np.arange(int, dtype=dtype)", function=numerics.arange_as)
_add("np.arange(int, int, dtype=dtype)", function=numerics.arange_between_as)
_add("np.linspace(number64, number64, num=int?)", function=numerics.linspace)
_add("np.{}(number)", each="float64 float32 bool int64 int32 int16 int8 uint64 uint32 uint16 uint8")
_add("np.iinfo(dtype)", "np.finfo(dtype)", "np.ndindex(*shape)", "np.ndenumerate(ndarray)")
_add("number.item()", function=numerics.item)

# NumPy: cell by cell.

_UNARY = """abs absolute fabs negative sign square sqrt cbrt exp exp2 expm1 log log2 log10 log1p floor ceil trunc
rint sin cos tan arcsin arccos arctan sinh cosh tanh deg2rad rad2deg degrees radians
isnan isinf isfinite logical_not invert"""
_BINARY = """add subtract multiply divide true_divide floor_divide mod remainder fmod power maximum minimum fmax fmin
hypot arctan2 copysign logaddexp equal not_equal less less_equal greater greater_equal logical_and logical_or
logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
for _name in _UNARY.split():
    _add(f"np.{_name}(number|array)", function=elementwise(getattr(np, _name)))
for _name in _BINARY.split():
    _add(f"np.{_name}(number|array, number|array)", function=elementwise(getattr(np, _name)))
for _name in "add", "subtract", "multiply", "divide", "maximum", "minimum":
    _store = compiled_lambda(
        "a, b, out", "store(out, function(a, b))", store=stored_in, function=elementwise(getattr(np, _name))
    )
    _add(f"np.{_name}(array, number|array, out=writable)", function=_store)
_add("np.clip(number|array, a_min=number|array, a_max=number|array)", function=numerics.clip)
_add("np.clip(number|array, a_min=number|array, a_max=none)", function=numerics.clip_below)
_add("np.clip(number|array, a_min=none, a_max=number|array)", function=numerics.clip_above)
_add("ndarray.clip(min=number|array, max=number|array)", function=numerics.clip)
_add("ndarray.clip(min=number|array)", function=numerics.clip_below)
_add("np.{}(number64|array64, decimals=int?)", each="round around", function=numerics.rounded)
_add("array64.round(decimals=int?)", function=numerics.rounded)
_add("np.where(number|array, number|array, number|array)", function=numerics.where)
for _name in "isclose", "allclose":
    _add(
        f"np.{_name}(number64|array64, number64|array64, rtol=number?, atol=number?)",
        function=numerics.with_tolerances(getattr(np, _name)),
    )
_add("np.nan_to_num(float_array)", "np.array_equal(array, array)", "np.isin(array64, array64)")

# NumPy: reductions and products.

for _name in "min", "max", "argmin", "argmax", "any", "all", "prod":
    _add_with_method(_name, "array", getattr(np, _name))
    _add_with_method(_name, "vector, axis=int", numerics.along_only_axis(getattr(np, _name)))
    _add_with_method(_name, "matrix, axis=int", numerics.along_axis(getattr(np, _name)))
_add("np.amin(array)", "np.amax(array)", "np.count_nonzero(array)")
_add("np.count_nonzero(matrix, axis=int)", function=numerics.along_axis(np.count_nonzero))
_add_with_method("sum", "array", numerics.total)
_add_with_method("sum", "vector, axis=int", numerics.along_only_axis(numerics.total))
_add_with_method("sum", "matrix, axis=int", numerics.totals)
_add_with_method("sum", "int_array, axis=int", numerics.int_totals)
_add_with_method("mean", "array", numerics.mean)
_add_with_method("mean", "matrix, axis=int", numerics.means)
_add_with_method("var", "array", numerics.variance)
_add_with_method("std", "array", numerics.deviation)
_add_with_method("cumsum", "array", np.cumsum)
_add_with_method("cumprod", "array", np.cumprod)
_add_with_method("trace", "matrix", numerics.trace)
_add_with_method("dot", "vector|matrix, vector|matrix", numerics.dot)
_add("np.average(array)", function=numerics.mean)
_add("np.average(vector64, weights=vector64)", function=numerics.weighted_mean)
_add("np.median(array64)", function=numerics.median)
_add("np.ptp(array)", function=numerics.spread)
_add("np.matmul(vector|matrix, vector|matrix)", "np.inner(vector, vector)", function=numerics.dot)
_add("np.linalg.norm(vector64)", function=numerics.norm)
_add("np.linalg.solve(float_array, float_array)", function=numerics.solve)
_add("np.linalg.inv(float_array)")
_add("np.outer(vector64, vector64)", "np.diff(array64)", "np.interp(number64|vector64, vector64, vector64)")

# NumPy: searching, sorting and rearranging.

_add_with_method("nonzero", "array", np.nonzero)
_add("np.where(array)", "np.flatnonzero(array)", "np.argwhere(array)", "np.sort(array)")
_add("writable.sort()", function=numerics.sort_in_place)
_add_with_method("argsort", "vector", numerics.argsort)
_add_with_method("argsort", "vector, kind=text", numerics.argsort_by)
_add_with_method("searchsorted", "vector, number|vector", numerics.searchsorted)
_add_with_method("searchsorted", "vector, number|vector, side=text", numerics.searchsorted_on)
_add("np.digitize(number|vector, bins=vector)", function=numerics.digitize)
_add("np.unique(array)", function=numerics.unique)
_add("np.bincount(int_vector, minlength=int?)", function=numerics.bincount)
_add_with_method("take", "vector, int|int_vector", numerics.take)
_add_with_method("ravel", "array", numerics.ravel)
_add_with_method("transpose", "array", numerics.transpose)
_add_with_method("diagonal", "matrix", numerics.diagonal)
_add_with_method("repeat", "vector, repeats=int", np.repeat)
_add("np.reshape(array, shape)", "ndarray.reshape(*shape)", function=numerics.reshape)
_add("ndarray.flatten()", function=numerics.flatten)
_add("writable.fill(number)", function=numerics.fill)
_add("np.fill_diagonal(writable, number)", function=numerics.fill_diagonal)
_add("np.flip(array)", "np.flipud(array)", "np.fliplr(matrix)", "np.rot90(matrix, k=int?)")
_add("np.diag(vector|matrix, k=int?)", "np.tril(matrix, k=int?)", "np.triu(matrix, k=int?)")
_add("np.roll(array, shift=int)", "np.delete(vector, int)", "np.repeat(number, repeats=int)")
_add("np.shape(array)", "np.size(array)")
_add("np.tile(vector, reps=int)", function=numerics.tile)
_add("np.append(array, number|array)", function=joining.append)
for _name in "concatenate", "stack":
    _add(f"np.{_name}(arrays, axis=int?)", function=joining.joining(getattr(np, _name)))
for _name in "hstack", "vstack", "column_stack":
    _add(f"np.{_name}(arrays)", function=joining.joining(getattr(np, _name)))

# NumPy: the less basic functions.
for _name in "percentile", "quantile":
    _add(f"np.{_name}(array64, q=number64|vector64)", function=getattr(array_functions, _name))
for _name in "setdiff1d", "intersect1d", "union1d", "cross", "convolve":
    _add(f"np.{_name}(vector64, vector64)", function=getattr(array_functions, _name))
_add("np.convolve(vector64, vector64, mode=text)", function=array_functions.convolve_in)
for _name in "nansum", "nanmean", "nanmin", "nanmax":
    _add(f"np.{_name}(vector64)", function=getattr(array_functions, _name))
for _name in "maximum", "minimum", "add", "multiply":
    _add(f"np.{_name}.accumulate(vector64)", function=array_functions.running(getattr(np, _name)))
_add_with_method("cumsum", "matrix64, axis=int", array_functions.cumsum_along)
_add("np.roll(matrix, shift=int, axis=int)", function=array_functions.roll_along)
_add("np.flip(matrix, axis=int)", function=array_functions.flip_along)
_add("np.expand_dims(vector, axis=int)", function=array_functions.expand_dims)
_add("np.insert(vector, int, number)", function=array_functions.insert)
_add("np.pad(vector|matrix, pad_width=int)", function=array_functions.pad)
_add("np.pad(vector|matrix, pad_width=int_vector)", function=array_functions.pad_ends)
_add("np.polyval(vector64, number64)", function=array_functions.polyval)
_add("np.linalg.det(matrix64)", function=array_functions.determinant)

FORMS: dict[str, list[Entry]] = {}
for _entry in ENTRIES:
    FORMS.setdefault(_entry.name, []).append(_entry)

SCOPE = {
    "np": np,
    "math": math,
    "itertools": itertools,
    "bisect": bisect,
    "heapq": heapq,
    "copy": copy,
    "dataclasses": dataclasses,
    "Counter": collections.Counter,
    "deque": collections.deque,
}
"""The globals in which the entries are written."""

_FUNCTIONS = {name: eval(name[:-2], dict(SCOPE)) for name in FORMS if name.endswith("()") and name[0] != "."}
_NAMES = {function: name for name, function in reversed(_FUNCTIONS.items())}
METHODS = {
    name[1:-2] for name, forms in FORMS.items() if name[0] == "." and any(form.function for form in forms)
}
"""The methods for which compiled code calls a function of the catalogue's."""


def name_of(value: Any) -> str | None:
    """That of a function in the catalogue, or of any other function of NumPy's or one that is built into Python."""
    if isinstance(owner := getattr(value, "__self__", None), np.ufunc):
        return f"np.{owner.__name__}.{value.__name__}()"
    if not (inspect.isroutine(value) or isinstance(value, type | np.ufunc)):
        return None
    if value in _NAMES:
        return _NAMES[value]
    module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None) or ""
    if module.partition(".")[0] not in ("numpy", "math", "builtins") or isinstance(value, type):
        return None
    return f"{module.replace('numpy', 'np')}.{value.__name__}()".removeprefix("builtins.")


def find(name: str, kinds: Sequence[Any], keywords: Sequence[str] = ()) -> tuple[Entry, list[int]]:
    """The first entry that takes operands of these types, and their positions in it; or `TypingError`."""
    for entry in FORMS.get(name, ()):
        if (positions := entry.bind(kinds, keywords)) is not None and not _lacks_method(entry, kinds):
            return entry, positions
    if name not in FORMS:
        raise TypingError(f"compiled code has no {name}")
    labels = [""] * (len(kinds) - len(keywords)) + [f"{keyword}=" for keyword in keywords]
    operands = " and ".join(label + _describe(present(kind)) for label, kind in zip(labels, kinds))
    raise TypingError(f"compiled code has no {name} for {operands}")


def _lacks_method(entry: Entry, kinds: Sequence[Any]) -> bool:
    """NumPy's functions take a list or a tuple for an array, but neither has an array's methods."""
    is_arrays = entry.name[0] == "." and entry.parameters[0].kinds[0] in ARRAY_LIKE
    return is_arrays and not is_ndarray(present(kinds[0]))


def _describe(kind: Any) -> str:
    return f"a {kind.ndim}-d array of {kind.dtype}" if is_ndarray(kind) else str(kind)


@functools.cache
def listed(name: str, keywords: tuple[str, ...] = ()) -> Operation:
    """The NumPy function or the method of this name. It takes all operands by position, the last for `keywords`."""

    @functools.cache
    def choose(*kinds: Any) -> Any:
        entry, positions = find(name, kinds, keywords)
        if entry.function is None and name[0] == ".":
            rest = ", ".join(f"a{i}" for i in range(1, len(kinds)))
            return compiled_lambda(f"a0, {rest}", f"a0{name[:-2]}({rest})"), *kinds
        function = entry.function or _FUNCTIONS[name]
        names = [f"a{i}" for i in range(len(kinds))]
        operands: list[str] = []
        for i in sorted(range(len(kinds)), key=positions.__getitem__):
            parameter = entry.parameters[positions[i]]
            operand = names[i]
            if (
                parameter.kind_of(kinds[i]) in ARRAY_LIKE
                and not is_ndarray(kinds[i])
                and function is not new_array
            ):
                operand = f"as_array({operand})"
            is_in_turn = positions[i] <= len(operands)
            operands.append(operand if is_in_turn else f"{parameter.keyword}={operand}")
        if operands == names:
            return function, *kinds
        call = f"function({', '.join(operands)})"
        return compiled_lambda(", ".join(names), call, function=function, as_array=as_array), *kinds

    return Operation(lambda *kinds: choose(*map(_plain, kinds)))


def _plain(kind: Any) -> Any:
    """An IntEnum member is an int to NumPy."""
    return kind.dtype if isinstance(kind := present(kind), types.IntEnumMember) else kind
