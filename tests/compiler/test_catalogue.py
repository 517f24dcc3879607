"""Each entry of the catalogue gives the interpreter's answer, or raises, on ordinary and on awkward operands."""

import copy
import itertools
import math
import os
import random
import warnings
from dataclasses import dataclass

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from playout.compiler.copies import copies_of
from playout.compiler.language.catalogue import ENTRIES, SCOPE
from playout.compiler.language.strings import spell
from playout.compiler.scan import Scan

# With 0, operands have their usual types. Any other seed picks among all types, some of which need not compile.
SEED = int(os.environ.get("CATALOGUE_SEED", "0"))
INTS = [2, 1, 0, 3, -1, -7, 100]
FLOATS = [0.3, 1.0, 0.1, 0.0, -2.5, 7.0, 1e300, math.nan, -math.inf]
LISTS = [[3, 1, 2], [1, 1, 0], [], [5], [-7, 100, 0, 3]]
_keys = itertools.count()


def arrays(dtype, ndim):
    """The first is an ordinary one."""
    rng = np.random.default_rng(ndim)
    shapes = {
        1: [(3,), (3,), (3,), (0,), (1,), (2,), (10,), (301,)],
        2: [(3, 3), (3, 3), (3, 3), (0, 3), (1, 3), (3, 1), (2, 3), (20, 11)],
        3: [(3, 3, 3), (2, 1, 3), (2, 0, 3)],
    }[ndim]
    found = []
    for i, shape in enumerate(shapes):
        cells = rng.integers(-100, 100, shape) if i % 2 else rng.integers(0, 3, shape)
        if i == 0:
            cells = np.arange(math.prod(shape)).reshape(shape) ** 2 % 7 // 2 + (ndim == 1) * np.array(
                [0, 1, 0]
            )
        found.append((cells / 10 + 0.1 * (i == 0) if np.dtype(dtype).kind == "f" else cells).astype(dtype))
    if np.dtype(dtype).kind == "f":
        found.append(np.resize([1, math.nan, -math.inf], shapes[0]).astype(dtype))
    return found


def given(*samples, source="{}"):
    """Operands, as the source that makes one from an argument, and the arguments."""
    return [(source, values) for values in samples]


def of(dtypes, dimensions):
    return given(*(arrays(dtype, ndim) for ndim in dimensions for dtype in dtypes.split()))


def texts(*sources):
    return [(source, [0]) for source in sources]


@dataclass(order=True)
class Job:
    size: int

    def __add__(self, other):
        return Job(self.size + 1)

    __sub__ = __mul__ = __add__


ALL = "int64 float64 int8 uint8 bool float32"
SMALL = given([np.int8(n) for n in INTS], [np.uint8(abs(n)) for n in INTS])
LIST = given([np.array(items, np.int64) for items in LISTS], source="{}.tolist()")
TUPLE = given([(3, 1, 2), (0, 0, -1)], [(0.1, 2, True), (0.5, 0, False)])
SLICES = given(INTS, source="slice({}, None)") + given(INTS, source="slice(None, None, {})")
OPERANDS = {
    "any": given(INTS, FLOATS),
    "none": texts("None"),
    "bool": given([True, False]),
    "int": given(INTS) + SMALL,
    "number": given(INTS, FLOATS, [True, False], [np.float32(x) for x in FLOATS[:6]]) + SMALL,
    "number64": given(FLOATS[:6], INTS),
    "text": given(INTS, source="'stablestab'[{}:]") + texts("'stable'", "'right'"),
    "slice": SLICES,
    "range": given(INTS, source="range(1, 3 * {}, 2)"),
    "tuple": TUPLE,
    "record": given(INTS, source="Job({})"),
    "list": LIST,
    "sequence": LIST + TUPLE,
    "dict": given(INTS, source="{{2: 5, 1: {}}}"),
    "set": given(LIST[0][1], source="set({}.tolist())") + given(LIST[0][1], source="frozenset({}.tolist())"),
    "own_set": given(LIST[0][1], source="set({}.tolist())"),
    "queue": given(LIST[0][1], source="deque({}.tolist())"),
    "whole": given(INTS, [True, False]) + given(INTS, source="({} * 2**64 - 1)"),
    "texts": texts("('s', 'ri')", "['stab', '', 'le']"),
    "matrix64": of("float64 int64", [2]),
    "iterator": given(INTS, source="iter(range({}))"),
    "items": LIST + TUPLE + of(ALL, [1]),
    "function": texts("abs"),
    "flat": [(f"{source}.flat", values) for source, values in of(ALL, [2])],
    "index": given(INTS)
    + SLICES
    + of("int64 bool", [1])
    + given(arrays(bool, 1), source="(slice(None), {})"),
    "shape": given([3, 9, 0, -1], [(3, 1), (0, 2), (-1, 3)]),
    "dtype": texts("np.float64", "int", "np.int8", "bool", "np.float32"),
    "arrays": given(arrays(float, 1), arrays("int8", 1), arrays(bool, 2), source="({0}, {0} * 2)"),
    "array": of(ALL, [1, 2, 3]) + LIST + TUPLE + given(arrays(float, 2), source="{}[:, ::-1]"),
    "vector": of(ALL, [1]) + LIST + TUPLE,
    "matrix": of("float64 int64 int8 bool float32", [2]) + given(arrays(float, 2), source="{}.T"),
    "int_array": of("int64 bool int8", [3]),
    "int_vector": of("int64 int8", [1]) + LIST,
    "array64": of("float64 int64", [1, 2]),
    "vector64": of("float64 int64", [1]),
    "float_array": of("float64", [2]),
    "ndarray": of(ALL, [1, 2]),
    "writable": of("float64 int64 int8 bool float32", [1, 2]),
}
# What these give has no value to compare, or is no value that compiled code can return.
READINGS = {
    "np.empty": "({}).shape",
    "np.iinfo": "({}).max",
    "np.finfo": "({}).eps",
    "ndarray.dtype": "np.zeros(1, {})",
    "slice(": "[1, 2, 3][{}]",
    **dict.fromkeys(
        ["text + ", "text * ", "text[", "str(", "text.join", "text.replace"],
        "['stable-0123456789'.find(c) for c in {}]",
    ),
    "deque(": "list({})",
    "frozenset(": "sorted({})",
    **dict.fromkeys([f"set {op} " for op in "&|^-"], "sorted({})"),
    **dict.fromkeys([f"set.{name}" for name in ("union", "inter", "diff", "symm", "copy")], "sorted({})"),
    "record +": "({}).size",
    "record -": "({}).size",
    "record *": "({}).size",
    "dataclasses.replace": "({}).size",
    **dict.fromkeys(["dict(", "Counter("], "list(({}).items())"),
    **dict.fromkeys(
        ["range(", "enumerate", "zip", "reversed", "iter(", "itertools", "np.nd", "ndarray.flat "], "list({})"
    ),
}
# Where the usual types of the kinds do not go together.
SPECIAL = {
    "np.iinfo(dtype)": [texts("np.int8")],
    "np.fill_diagonal(writable, number)": [of("float64", [2]), given(FLOATS)],
    "np.searchsorted(vector, number|vector, side=text)": [LIST, given(INTS), texts("'right'")],
    "vector.searchsorted(number|vector, side=text)": [of("int64", [1]), given(INTS), texts("'left'")],
    "np.digitize(number|vector, bins=vector)": [given(FLOATS), given([np.arange(3), np.arange(3, 0, -1)])],
    "np.argsort(vector)": [given([np.array([2, 0, 1]), *arrays(int, 1)])],
    "vector.argsort()": [given([np.array([0.2, 0, 1]), *arrays(float, 1)])],
    "number.item()": [given(arrays(int, 1), source="{}.sum()")],
    "any is any": [given([True]), texts("None")],
    "any is not any": [given([True]), texts("None")],
    "np.argsort(vector, kind=text)": [LIST, texts("'stable'")],
    "vector.argsort(kind=text)": [of("int64", [1]), texts("'stable'")],
    "np.convolve(vector64, vector64, mode=text)": [
        of("float64", [1]),
        of("int64", [1]),
        given(INTS, source="('same', 'valid', 'full')[{} % 3]"),
    ],
    # NumPy leaves the order of each sum to BLAS, so long sums that cancel differ by more than their last bit.
    "np.convolve(vector64, vector64)": [of("float64", [1]), given(arrays(float, 1)[:7])],
    "np.pad(vector|matrix, pad_width=int_vector)": [of("int64", [1, 2]), given([(1, 2), (0, 0), (-1, 2)])],
    "heapq.heappush(list, any)": [LIST, given(INTS)],
    **{f"itertools.{name}(items, int)": [LIST, texts("2", "3")] for name in ("combinations", "permutations")},
    "sequence + items": [LIST, LIST],
}


def compiled(function):
    """The function as a model's helper is compiled, with no interpreter behind it."""
    scan = Scan(function, ["__call__"])
    spell(scan.strings)
    inner = copies_of(scan, f"catalogue{next(_keys)}").function(function)
    return numba.njit(lambda arguments: inner(*arguments))


def written(entry, operands):
    """A function that runs the entry, and returns its result and the operands that it may have changed."""
    names = [f"x{i}" for i in range(len(operands))]
    lines = [
        f"{name} = {source.format(name.replace('x', 'a'))}" for name, (source, _) in zip(names, operands)
    ]
    source, kinds = entry.write(names), [parameter.kinds[0] for parameter in entry.parameters]
    reading = next((text for start, text in READINGS.items() if f"{entry.text} ".startswith(start)), "{}")
    lines += (
        [source, "result = 0"]
        if " = " in source or source.startswith("del ")
        else [f"result = {reading.format(source)}"]
    )
    kept = [name for name, kind in zip(names, kinds) if kind in ("list", "own_set", "writable")]
    kept += [f"list({name})" for name, kind in zip(names, kinds) if kind == "queue"]
    kept += ["a0"] * (kinds[:1] == ["flat"])
    lines.append(f"return result, {', '.join(kept)}")
    text = "\n    ".join([f"def case({', '.join(names).replace('x', 'a')}):", *lines])
    scope = {**SCOPE, "Job": Job, "__name__": __name__}
    exec(text, scope)
    return scope["case"], text


def assert_equal(found, wanted, is_rounded):
    if isinstance(wanted, tuple | list):
        assert len(found) == len(wanted)
        for pair in zip(found, wanted):
            assert_equal(*pair, is_rounded)
    elif wanted is None or isinstance(wanted, set):
        assert found == wanted
    else:
        if isinstance(wanted, np.ndarray) and wanted.ndim and wanted.size:
            assert found.dtype == wanted.dtype
        assert np.shape(found) == np.shape(wanted)
        dtype = np.asarray(wanted).dtype
        tolerance = 200 * np.finfo(dtype).eps if is_rounded and dtype.kind == "f" else 0
        np.testing.assert_allclose(np.asarray(found, float), np.asarray(wanted, float), tolerance, tolerance)


ROUNDED = "exp log sin cos tan cbrt pow ** gamma erf hypot deg rad convolve dot @ matmul inner linalg".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "entry",
    # A draw is what compares with a number.
    [entry for entry in ENTRIES if not ("number" in entry.text and " record" in f" {entry}")],
    ids=str,
)
def test_an_entry_gives_the_interpreters_answer_or_raises(entry):
    rng = random.Random(f"{SEED}{entry}")
    pick = rng.choice if SEED else lambda options: options[0]
    choices = [OPERANDS[pick(parameter.kinds)] for parameter in entry.parameters]
    operands = [*map(pick, SPECIAL.get(entry.text, choices))]
    if SEED and entry.parameters[-1].is_optional and rng.random() < 0.5:
        operands.pop()
    function, text = written(entry, operands)
    run, answers = compiled(function), 0
    samples = [[values[0] for _, values in operands]]
    samples += [[rng.choice(values) for _, values in operands] for _ in range(60)]
    for sample in samples:
        try:
            found = run(tuple(copy.deepcopy(sample)))
        except (TypingError, NotImplementedError) as error:
            if SEED:
                return
            pytest.fail(f"{text}\ndoes not compile: {error}")
        except Exception:
            continue
        with warnings.catch_warnings(action="ignore"):
            try:
                assert_equal(
                    found, function(*copy.deepcopy(sample)), any(word in entry.name for word in ROUNDED)
                )
            except Exception as error:
                pytest.fail(f"{text}\non {sample} gives {found}: {error!r}")
        answers += 1
    assert SEED or answers
