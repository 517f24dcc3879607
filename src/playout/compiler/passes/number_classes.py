"""Which classes a compiled number may have in Python, where its Numba type does not say and the answer depends on it.

A float64 may be Python's float, NumPy's, an int, or a float32 that shares a variable with one of those.
"""

import collections
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.compiler.language import reductions
from playout.compiler.language.forms import is_ndarray
from playout.compiler.language.kinds import LONG, is_any_tuple, is_list, is_number
from playout.compiler.language.operations import FLOAT, INT, present
from playout.compiler.language.records import parts
from playout.compiler.numba_internals import FunctionPass, as_dtype, ir, register_pass
from playout.compiler.passes.editing import (
    INSTANCE_TEST,
    METHOD,
    TypedCode,
    attribute_name,
    global_name,
    operation,
)
from playout.runtime.struct import StructType

Classes = set[Any]
NUMPYS = "one of NumPy's int64, float64 or bool"
UNTRACED = "from a caller or a list, so NumPy's if any number in the model is"
ARGUMENT = "from a caller"
LISTED = "from a list, or from a function that was given NumPy's numbers"

_ARITHMETIC = {f"_ {symbol} _" for symbol in ("+", "-", "*", "/", "//", "%", "**", "<<")} | {"-_", "pow()"}
_WHOLE = "int()", "len()", "range()", "bool()", "not _", "round()", "_ in _", "_ is _", "_ is not _"
_SUMS = reductions.add_up, reductions.settle
_PICKING = "min()", "max()", "add_up", "_ == _", "_ != _", "_ < _", "_ <= _", "_ > _", "_ >= _"
_SUBTRACTED = "NumPy's bools cannot be subtracted or negated; write int(a)"
_WIDENED = "a float32 meets a number that may be NumPy's and widen it; write float(x)"
_MIXED = "a value is sometimes one of NumPy's small numbers and sometimes not; write int(x) or float(x)"


class Findings:
    """What is known so far of all of a model's functions, by their names. Callees are compiled first."""

    def __init__(self) -> None:
        self.results: dict[str, Classes] = collections.defaultdict(set)
        self.calculations: dict[str, set[Any]] = collections.defaultdict(set)  # The types made of arguments.
        self.makes_numpy_numbers = False
        self.doubts: list[TypingError] = []  # Each holds if the model makes NumPy's numbers.
        self.argument_doubts: dict[str, TypingError] = {}  # Each holds if the function is given any.


def _small_in(kind: Any) -> Classes:
    """The classes of NumPy's numbers of fewer than 64 bits that a type shows."""
    return {
        as_dtype(part).type for part in parts(kind) if isinstance(part, types.Number) and part.bitwidth < 64
    }


def _small(classes: Classes) -> Classes:
    return classes - {int, float, NUMPYS, UNTRACED, ARGUMENT, LISTED}


class _Analysis(TypedCode):
    """A variable has the classes of all the bools and 64-bit numbers in it, on any path."""

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self.function = state.func_id.func
        self.metadata = state.metadata
        self.findings = self.function.copies.findings
        scan = self.function.copies.scan
        self.assignments = [s for block in self.blocks.values() for s in block.find_insts(ir.Assign)]
        self.classes: dict[str, Classes] = collections.defaultdict(set)
        self.given = {NUMPYS} if scan.has_numpy_numbers else set()
        self.untraced = {int, float, UNTRACED} if scan.uses_numpy else {int, float}

    def run(self) -> None:
        size = -1
        while size != (size := sum(map(len, self.classes.values()))):
            for statement in self.assignments:
                self.classes[statement.target.name] |= self.assigned(
                    statement.value, self.kind(statement.target)
                )
        self.metadata.update(may_be_ints=set(), may_be_small={})
        for statement in self.assignments:
            self.check(statement, statement.value)
        if self.findings.doubts and (self.findings.makes_numpy_numbers or self.given):
            raise self.findings.doubts[0]

    def kind(self, var: Any) -> Any:
        return present(self.types[var.name])

    def union(self, variables: Any, target: Any = None) -> Classes:
        """Their classes; with those of the small numbers that are widened, if they are cast to a `target`."""
        classes = set().union(*(self.classes[var.name] for var in variables))
        widened = (_small_in(self.kind(var)) - _small_in(target) for var in variables if target)
        return classes.union(*widened)

    def assigned(self, value: Any, kind: Any) -> Classes:
        held = parts(kind)
        if not any(is_number(part) and not _small_in(part) for part in held):
            return set()
        if is_ndarray(kind):
            return {NUMPYS}
        classes = self.evaluated(value, kind)
        if any(isinstance(part, types.List | types.Set) for part in held):
            classes = classes | self.untraced | {LISTED}
        if kind == types.boolean and _small(classes):
            return classes - _small(classes) | {NUMPYS}
        return classes if FLOAT in held else classes - {float, np.float32}

    def evaluated(self, value: Any, kind: Any) -> Classes:
        if isinstance(value, ir.Var):
            return self.union([value], kind)
        if isinstance(value, ir.Const):
            return {float} if kind == FLOAT else {int, float}
        cells = {NUMPYS} if any(map(is_ndarray, parts(kind))) else set()
        if isinstance(value, ir.Arg) and not self.function.copies.owns_state(self.function):
            return self.untraced | cells | {ARGUMENT}
        if not isinstance(value, ir.Expr) or (
            attribute_name(value) and isinstance(self.kind(value.value), StructType)
        ):
            return self.given | cells | ({float} if kind == FLOAT else {int, float})
        if value.op == "call":
            return self.returned(value, kind)
        if attribute_name(value) and is_ndarray(self.kind(value.value)) and value.attr != "flat":
            return {int}
        if value.op.endswith("getitem"):
            return self.union([value.value])
        return self.union(value.list_vars(), kind if value.op in ("phi", "cast", "build_list") else None)

    def returned(self, call: Any, kind: Any) -> Classes:
        source = self.source(call.func)
        callee = self.kind(call.func)
        name = global_name(source) or ""
        operands = [var for var in call.list_vars() if var is not call.func]
        own = {float} if kind == FLOAT else {int}
        if (
            (name in _WHOLE and kind != FLOAT)
            or name == "float()"
            or (name.startswith("math.") and "prod" not in name)
        ):
            return own
        if isinstance(callee, types.BoundFunction) and isinstance(callee.this, StructType):
            return (
                self.union(operands) | {int, float} if attribute_name(source) in ("choice", "draw") else own
            )
        if isinstance(callee, types.BoundFunction) and attribute_name(source):
            self.classes[source.value.name] |= self.union(operands, callee.this)  # Such as a list's `append`.
            return self.union([source.value])
        if name in _ARITHMETIC:
            return self.calculated(name, [self.union([var], INT) for var in operands], kind)
        if (function := self.function_name(call)) in self.findings.results:
            result = self.findings.results[function]
            given = self.union(operands)
            is_handed_back = ARGUMENT in result and given & {NUMPYS, LISTED}
            return result - {ARGUMENT} | given & {ARGUMENT} | ({LISTED} if is_handed_back else set())
        if function == "item":
            return own
        if name.startswith("np.") or (function and is_ndarray(self.kind(operands[0]))):
            return {NUMPYS}
        if function and isinstance(self.kind(operands[0]), StructType):
            return self.untraced | self.union(operands) | {LISTED}
        if name in ("addend", "summand", "unless_drawing"):  # They hand on their first operand.
            return self.union(operands[:1])
        classes = self.union(operands[: 2 if name == "add_up" else None], kind if name in _PICKING else None)
        return classes | {int} if name == "enumerate()" or not classes else classes

    def function_name(self, call: Any) -> str | None:
        """That of the method, or of the user's function, that is called."""
        function = getattr(getattr(self.kind(call.func), "dispatcher", None), "py_func", None)
        name = global_name(self.source(call.func)) or ""
        if name.startswith(METHOD):
            return name.removeprefix(METHOD)
        return function.__name__ if hasattr(function, "copies") else None  # type: ignore[union-attr]

    def calculated(self, name: str, operands: list[Classes], kind: Any) -> Classes:
        if {NUMPYS} in operands:
            return {NUMPYS}
        classes = set().union(*operands) - {int}
        if name == "_ / _" or {float} in operands:
            return {NUMPYS if cls in _small(classes) - {np.float32} else cls for cls in classes} | {float}
        return classes | {int} if all(int in operand for operand in operands) else classes

    def check(self, statement: Any, value: Any) -> None:
        classes = self.classes[statement.target.name]
        if operation(value) == "cast":
            self.findings.results[self.function.__name__] |= classes
        is_made = operation(value) in ("call", "getitem", "static_getitem", "pair_first")
        if is_made and NUMPYS in classes and is_number(self.kind(statement.target)):
            self.findings.makes_numpy_numbers = True
        if operation(value) != "call":
            return
        source = self.source(value.func)
        self.check_arguments(value)
        self.check_pythons_only(statement, source, value.args)
        if isinstance(source, ir.Global) and any(source.value is function for function in _SUMS):
            self.source(value.args[-1]).value = self.whose(self.classes[value.args[0].name])
        elif global_name(source) in _ARITHMETIC:
            self.check_arithmetic(statement, source.name, value.args)
        elif global_name(source) == "math.trunc()" and self.kind(value.args[0]) == INT:
            error = TypingError("math.trunc() takes none of NumPy's ints; write int(x)", loc=statement.loc)
            self.doubt(self.union(value.args), error)
        elif self.function_name(value) == "item" and is_number(self.kind(value.args[0])):
            if self.union(value.args) & {int, float, UNTRACED}:
                raise TypingError("item() is called on what may be a Python number", loc=statement.loc)
        elif function := self.function_name(value):
            given = self.union(value.args)
            made = self.findings.calculations[function]
            if any((FLOAT if cls is np.float32 else INT) in made for cls in _small(given)):
                raise TypingError(_MIXED, loc=statement.loc)
            self.findings.calculations[self.function.__name__] |= made if ARGUMENT in given else set()

    def check_pythons_only(self, statement: Any, source: Any, operands: list[Any]) -> None:
        """Doubt the operations that compiled code does only as they are done on Python's own numbers."""
        name = global_name(source) or ""
        kinds = [*map(self.kind, operands)]
        if name == INSTANCE_TEST and kinds == [INT]:
            if issubclass(int, source.value.classes) == issubclass(np.int64, source.value.classes):
                return
            reason = "isinstance() is given an int that may be NumPy's; write int(x)"
        elif name.startswith("_ ") and self.kind(statement.target) == LONG:
            reason = "an int of more than 64 bits meets one that may be NumPy's; write int(x)"
        elif name in ("_ == _", "_ != _") and any(is_any_tuple(kind) or is_list(kind) for kind in kinds):
            reason = "a sequence is compared with a number that may be NumPy's; write int(x)"
        else:
            return
        numbers = [var for var in operands if is_number(self.kind(var)) and self.kind(var) != LONG]
        classes = self.union(numbers, INT)
        self.doubt({NUMPYS} if _small(classes) else classes, TypingError(reason, loc=statement.loc))

    def check_arguments(self, call: Any) -> None:
        """Settle the doubts of the function that is called; of all functions, if it is not known which."""
        operands = [var for var in call.list_vars() if var is not call.func]
        name = self.function_name(call) or (global_name(self.source(call.func)) or "").removeprefix(".")
        is_unknown = name == "__call__" or any(isinstance(self.kind(x), types.Dispatcher) for x in operands)
        for function, error in [*self.findings.argument_doubts.items()]:
            if is_unknown or function == name:
                self.doubt(self.union(operands), error)

    def whose(self, classes: Classes) -> int:
        """A total that starts at Python's 0 is NumPy's once any of its terms is."""
        if not classes & {NUMPYS, UNTRACED} and not _small(classes):
            return reductions.PYTHONS
        return reductions.EITHER if classes & {float, UNTRACED} else reductions.NUMPYS

    def check_arithmetic(self, statement: Any, name: str, operands: list[Any]) -> None:
        target = statement.target.name
        kinds = [*map(self.kind, operands)]
        result = self.kind(statement.target)
        classes = self.union([var for var, kind in zip(operands, kinds) if is_number(kind)])
        if ARGUMENT in classes:
            self.findings.calculations[self.function.__name__].add(result)
        if name in ("_ - _", "-_") and {*kinds} == {types.boolean}:
            self.doubt(classes, TypingError(_SUBTRACTED, loc=statement.loc))
        elif getattr(result, "dtype", result) == types.float32:
            wide = self.union([var for var, kind in zip(operands, kinds) if kind in (INT, FLOAT)])
            self.doubt(wide, TypingError(_WIDENED, loc=statement.loc))
        elif np.float32 in classes:
            raise TypingError(_MIXED, loc=statement.loc)
        elif result == FLOAT and name != "_ / _" and all(int in self.classes[var.name] for var in operands):
            self.metadata["may_be_ints"].add(target)
        elif result == INT and (small := _small(self.classes[target])):
            limits = [*map(np.iinfo, small)]
            self.metadata["may_be_small"][target] = max(x.min for x in limits), min(x.max for x in limits)

    def doubt(self, classes: Classes, error: TypingError) -> None:
        """Raise the error, now or later, if one of these numbers may be NumPy's."""
        if NUMPYS in classes:
            raise error
        if UNTRACED not in classes:
            return
        name = self.function.__name__
        is_operator = name.startswith("__") and name != "__call__"  # Its calls are not followed.
        if LISTED in classes or is_operator:
            self.findings.doubts.append(error)
        else:
            self.findings.argument_doubts.setdefault(name, error)


@register_pass(mutates_CFG=False, analysis_only=False)
class NumberClasses(FunctionPass):
    """Refuses what is ambiguous, and leaves in the metadata which results the lowering is to check."""

    _name = "playout_number_classes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _Analysis(state).run()
        return False
