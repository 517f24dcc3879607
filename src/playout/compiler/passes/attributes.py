"""The attributes that an agent changes: its numbers, arrays and lists. Also its properties.

A number is held in a field of one class. Assigning one of a wider class raises, so the interpreter takes over, and the
agent is then compiled again for what it has been seen to hold.
"""

import functools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import TypingError, types
from numba.extending import intrinsic

from playout.compiler.language.containers import second, unwrap
from playout.compiler.language.forms import is_ndarray
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kept_lists import list_assignment, list_reader
from playout.compiler.language.kinds import class_of, is_number
from playout.compiler.language.operations import (
    FLOAT,
    INT,
    Operation,
    as_float,
    compiled_lambda,
    fall_back_if,
    present,
)
from playout.compiler.numba_internals import ir
from playout.compiler.passes.editing import Editor, attribute_name, operation
from playout.runtime.faults import Differs
from playout.runtime.numba_internals import cgutils
from playout.runtime.struct import WORD, StructType, slot, view

PRESENT, NONE, MISSING = range(3)
"""The flag of an attribute that need not hold a number."""

_RANKS = {types.boolean: 0, INT: 1, FLOAT: 2}


class OwnMembers(NamedTuple):
    """What an agent may assign, and its properties' functions.

    A number has a class, and may be optional. The `widths` of narrow matrices are constants of the machine code.
    Each of the `lists` has the code of its items.
    """

    numbers: Mapping[str, tuple[type, bool]]
    arrays: Collection[str]
    widths: Mapping[str, int]
    lists: Mapping[str, str]
    properties: Mapping[str, Any]


def value_field(name: str) -> str:
    """It is not `name`, so that a read which this pass has missed does not compile."""
    return f"playout_value_{name}"


def flag_field(name: str) -> str:
    return f"playout_flag_{name}"


class OwnAttributes(Editor):
    def run(self) -> None:
        if self.copies.scan.own is not None:
            super().run()

    def is_agent(self, var: Any) -> bool:
        given = self.definition(var)
        kind = self.state.args[given.index] if isinstance(given, ir.Arg) else None
        return isinstance(kind, StructType) and class_of(kind) is type(self.copies.scan.subject)

    def assign_list(self, statement: Any, assign: Operation) -> None:
        """Only a new list, or the same one: two attributes that shared a list would part when it is copied."""
        made = self.definition(statement.value)
        if operation(made) == "build_list" and not made.items and statement.value.is_temp:
            display = next((each for each in self.body if getattr(each, "value", None) is made), None)
            if display is not None:
                display.value = ir.Const(None, self.loc)
                self.new(self.call(assign, statement.target))
                return
        is_new = operation(made) in ("build_list", "binop", "inplace_binop", "getitem")
        if not (is_new and statement.value.is_temp):
            raise TypingError(f"{statement.attr} is given a list that may be shared; write [:]", loc=self.loc)
        self.new(self.call(assign, statement.target, statement.value))

    def edit(self, statement: Any) -> None:
        own = self.copies.scan.own
        if isinstance(statement, ir.SetAttr) and self.is_agent(statement.target):
            name = statement.attr
            if name in own.lists:
                self.assign_list(statement, list_assignment(value_field(name), own.lists[name]))
                return
            if name not in own.numbers and name not in own.arrays:
                raise TypingError(
                    f"compiled code keeps only numbers, arrays, and lists of like numbers or tuples, unlike {name}",
                    loc=self.loc,
                )
            if name in own.arrays and operation(self.definition(statement.value)) != "inplace_binop":
                self.function.replaces_arrays = True
            assign = _number_assignment(name) if name in own.numbers else _array_assignment(name)
            self.new(self.call(assign, statement.target, statement.value))
            return
        if (
            isinstance(statement, ir.SetItem)
            and attribute_name(self.definition(statement.target)) in own.arrays
        ):
            statement.value = self.new(self.call(_uncut, statement.target, statement.value))
        if isinstance(statement, ir.Assign) and (read := attribute_name(statement.value)):
            agent = statement.value.value
            if read in own.numbers and self.is_agent(agent):
                if own.numbers[read][1]:
                    statement.value = self.call(_optional_number(read), agent)
                else:
                    statement.value = ir.Expr.getattr(agent, value_field(read), self.loc)
            elif read in own.lists and self.is_agent(agent):
                statement.value = self.call(list_reader(value_field(read), own.lists[read]), agent)
            elif read in own.widths and self.is_agent(agent):
                statement.value = self.call(_with_width(own.widths[read]), self.new(statement.value))
            elif read in own.properties and self.is_agent(agent):
                statement.value = self.call(self.copies.function(own.properties[read]), agent)
        self.body.append(statement)


@functools.cache
def _with_width(width: int) -> Operation:
    """The same matrix, whose rows the optimiser now knows the length of."""

    @intrinsic
    def with_width(typing: Any, matrix: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            held = context.make_array(matrix)(context, builder, args[0])
            return view(
                context, builder, matrix, held.data, [builder.extract_value(held.shape, 0), WORD(width)]
            )

        return matrix(matrix), emit

    return Operation(lambda matrix: with_width)


@inline_jit
def _whole(array: Any, x: float) -> float:
    if x != np.floor(x):
        raise Differs("a fraction is cut off in a table of ints. Declare the table with 0.0, or write int(x)")
    return x


@Operation
def _uncut(array: Any, x: Any) -> Any:
    """`x`, on its way into an array. NumPy drops a fraction in silence, which here is worth a warning."""
    return _whole if x == FLOAT and getattr(array, "dtype", None) == INT else second


@inline_jit
def _is_none(flag: int) -> bool:
    if flag == MISSING:
        raise AttributeError
    return flag == NONE


@functools.cache
def _optional_number(name: str) -> Operation:
    expression = f"None if is_none(x.{flag_field(name)}) else x.{value_field(name)}"
    read = compiled_lambda("x", expression, is_none=_is_none)
    return Operation(lambda agent: read)


@functools.cache
def _store(field: str) -> Any:
    @intrinsic
    def store(typing: Any, agent: Any, value: Any) -> Any:
        kind, at = agent.layout[field]

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.pack_value(builder, kind, args[1], slot(context, builder, args[0], at, kind))
            return context.get_dummy_value()

        return types.none(agent, kind), emit

    return store


@intrinsic
def _leave_to_interpreter(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fall_back_if(context, builder, cgutils.true_bit, "an attribute is given a value of a new class")
        return context.get_dummy_value()

    return types.none(), emit


@functools.cache
def _number_assignment(name: str) -> Operation:
    scope = {
        "store": _store(value_field(name)),
        "flag": _store(flag_field(name)),
        "leave": _leave_to_interpreter,
        "as_float": as_float,
        "unwrap": unwrap,
    }

    @functools.cache
    def choose(held: Any, is_optional: bool, given: Any) -> Any:
        if given != types.none and (not is_number(given) or isinstance(given, types.IntEnumMember)):
            raise TypingError(f"compiled code assigns only numbers and arrays, and {name} is given a {given}")
        if given not in (*_RANKS, types.none):
            raise TypingError(f"{name} is given a {given}; write int(x) or float(x)")
        of_none = f"flag(x, {NONE})" if is_optional else "leave()"
        if given == types.none:
            return compiled_lambda("x, value", of_none, **scope)
        number = "as_float(unwrap(value))" if held == FLOAT and given == INT else "unwrap(value)"
        of_number = f"(store(x, {number}), flag(x, {PRESENT}))[0]" if is_optional else f"store(x, {number})"
        of_number = "leave()" if _RANKS[given] > _RANKS[held] else of_number
        return compiled_lambda("x, value", f"{of_none} if value is None else {of_number}", **scope)

    return Operation(
        lambda agent, value: choose(
            agent.layout[value_field(name)][0], flag_field(name) in agent.layout, present(value)
        )
    )


@intrinsic
def _origin(typing: Any, array: Any) -> Any:
    """Where an array's cells begin, and whether it was made in this call."""
    result = types.Tuple([INT, types.boolean])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = context.make_array(array)(context, builder, args[0])
        parts = builder.ptrtoint(held.data, WORD), cgutils.is_not_null(builder, held.meminfo)
        return context.make_tuple(builder, result, parts)

    return result(array), emit


@inline_jit
def _fill(array: Any, value: Any) -> None:
    """After `self.array += x`, the value is the array itself."""
    address, is_new = _origin(value)
    if address == _origin(array)[0] and value.shape == array.shape and value.strides == array.strides:
        return
    if not is_new or value.shape != array.shape:
        raise Differs("an array is replaced by a view, or by one of another shape; fill it with [:] =")
    array[:] = value


@functools.cache
def _array_assignment(name: str) -> Operation:
    assign = compiled_lambda("x, value", f"fill(x.{name}, value)", fill=_fill)

    def choose(agent: Any, value: Any) -> Any:
        array = agent.layout[name][0]
        if not (is_ndarray(value) and (value.dtype, value.ndim) == (array.dtype, array.ndim)):
            raise TypingError(f"{name} is replaced by something unlike it; fill it with [:] =")
        return assign

    return Operation(choose)
