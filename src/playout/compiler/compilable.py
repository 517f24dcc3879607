"""Copies of the user's functions that Numba can compile, and what stands for their constants."""

import enum
import inspect
from types import CodeType, FunctionType, MethodType
from typing import Any

from numba import njit

from playout.compiler.freeze import Freezer, Unsupported
from playout.compiler.language.inlining import OPTIONS
from playout.compiler.language.operations import Operation
from playout.compiler.origins import unwrapped
from playout.compiler.passes.number_classes import Findings
from playout.compiler.passes.pipeline import UserPipeline
from playout.compiler.passes.rewriting import HELPERS, rewrite
from playout.compiler.passes.substitution import CAPTURED
from playout.compiler.translate import Translation


class FunctionCopies:
    """For the code that `translation` found. `key` makes their names unique for the linker."""

    def __init__(self, translation: Translation, key: str) -> None:
        self.translation, self.key, self.records = translation, key, translation.records
        self.freezer = Freezer(translation.members.get, self.records)
        self.place_numbers = {place: number for number, place in enumerate(translation.places)}
        self._functions: dict[tuple[FunctionType, bool], Any] = {}
        self._count, self.findings = 0, Findings()

    def owns_state(self, function: Any) -> bool:
        """Whether this is the copy of a model's `step`, and only playout calls that."""
        step: Any = getattr(type(self.translation.subject), "step", None)
        is_step = getattr(self._functions.get((step, False)), "py_func", None) is function
        return is_step and self.translation.names.get("step", True) is None

    def named(self, function: Any) -> Any:
        self._count += 1
        function.__qualname__ = f"{function.__name__.strip('<>')}_{self._count}_{self.key}"
        return function

    def function(self, original: FunctionType, is_data: bool = False) -> Any:
        """The compilable copy. If the function `is_data`, it first takes the record of what it captures."""
        if (original, is_data) in self._functions:
            return self._functions[original, is_data]
        captured = self.translation.members[id(original)] if is_data else {}
        scope = {**original.__globals__, **HELPERS}
        variables = {name.removeprefix("free_") for name in captured if name.startswith("free_")}
        methods = {code.co_name for code in self.translation.codes}
        code, lifted = rewrite(original.__code__, original.__globals__, variables, methods)
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or ()))
        scope |= {inner.co_name: self._compile(FunctionType(inner, scope), None, set()) for inner in lifted}
        copy: Any = FunctionType(
            code, scope, original.__name__, None, tuple(cells[name] for name in code.co_freevars)
        )
        parameters = [inspect.Parameter(CAPTURED, inspect.Parameter.POSITIONAL_OR_KEYWORD)] * is_data
        for given in inspect.signature(original, follow_wrapped=False).parameters.values():
            default = given.empty if is_data or given.default is given.empty else self.constant(given.default)
            kind = (
                given.POSITIONAL_OR_KEYWORD
                if given.kind in (given.KEYWORD_ONLY, given.POSITIONAL_ONLY)
                else given.kind
            )
            parameters.append(inspect.Parameter(given.name, kind, default=default))
        copy.__signature__ = inspect.Signature(parameters, __validate_parameters__=False)
        home = cells["__class__"].cell_contents if "__class__" in cells else None
        self._functions[original, is_data] = self._compile(copy, home, variables)
        return self._functions[original, is_data]

    def _compile(self, copy: Any, home: type | None, variables: set[str]) -> Any:
        copy.copies, copy.home, copy.variables = self, home, variables
        return njit(self.named(copy), pipeline_class=UserPipeline, boundscheck=True, **OPTIONS)

    def nested(self, code: CodeType, scope: dict[str, Any]) -> Any:
        """The copy of a lambda or inner function that captures nothing."""
        return self._compile(FunctionType(code, scope), None, set())

    def compiling(self) -> list[FunctionType]:
        return [original for (original, _), copy in self._functions.items() if copy.is_compiling]

    def is_followed(self, value: Any) -> bool:
        return isinstance(value, FunctionType) and any(
            value.__code__ is code for code in self.translation.codes
        )

    def constant(self, value: Any) -> Any:
        """What stands for a global or a literal."""
        if isinstance(value, Operation) or hasattr(getattr(value, "py_func", None), "copies"):
            return value
        if self.is_followed(value := unwrapped(value)):
            return self.function(value)
        if isinstance(value, enum.EnumType | frozenset):
            value = tuple(value)
        if isinstance(value, range) or (isinstance(value, MethodType) and isinstance(value.__self__, type)):
            return value
        try:
            return self.freezer.freeze(value)
        except Unsupported:
            return value

    def bound(self, method: Any) -> Any:
        """The copy of a static or class method. In the latter, the class is a constant."""
        if not isinstance(method, MethodType):
            return self.constant(method)
        first = method.__func__.__code__.co_varnames[0]
        copy = self.constant(method.__func__).py_func
        own: Any = FunctionType(copy.__code__, copy.__globals__, copy.__name__, None, copy.__closure__)
        parameters = list(copy.__signature__.parameters.values())
        own.__signature__ = inspect.Signature([*parameters[1:], parameters[0].replace(default=None)])
        own.given = {first: method.__self__}
        return self._compile(own, copy.home, set())
