"""Building blocks for rules. A rule runs twice: first only to find kinds, then to emit machine code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.callconv import create_error_model
from numba.core.registry import cpu_target
from numba.core.typing.templates import fold_arguments

from playout.engine.language import memory
from playout.engine.language.kinds import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NONE,
    Items,
    Known,
    Partial,
    Refusal,
    Row,
    describe,
    general,
    is_number,
    is_tuple,
    item_of,
    tuple_of,
    unify,
)
from playout.engine.struct import WORD

TOO_LARGE = "an int needs more than 64 bits"

RULES: dict[Any, Callable[..., Any]] = {}
"""For a Python callable, `rule(stage, *values)`: a `Value`, or NotImplemented to leave the call to Numba."""


def rule(*callables: Any) -> Callable[[Any], Any]:
    """Register the rule for some callables. Compiled code may also call the rule's own name, without `stage`."""

    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys((function, *callables), function))
        return function

    return register


class Value(NamedTuple):
    kind: Any
    code: Any  # An LLVM value, or None while only kinds are wanted.


class Stage(ABC):
    """Operations on values. Those that may fail at run time hand the whole call to the interpreter."""

    def __init__(self) -> None:
        self.context = cpu_target.target_context.subtarget(enable_boundscheck=True, enable_nrt=True)
        self.context.error_model = create_error_model("python", self.context)
        vars(self.context).pop("nrt", None)
        self.builder: Any = None
        self.arena: Any = None
        self._signatures: dict[Any, Any] = {}

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Value:
        """Python's `function(*args, **keywords)`, on values or constants."""

    @abstractmethod
    def constant(self, value: Any) -> Value:
        """The value that stands for a Python object. A value stands for itself."""

    @abstractmethod
    def fail(self, reason: str, place: Any = None) -> None:
        """End the current block by giving the call up."""

    @abstractmethod
    def new_items(self) -> Items:
        """The item kind of a list that the current instruction makes."""

    @abstractmethod
    def inline(self, function: Any, variables: dict[Any, Value]) -> Value:
        """The result of running a Python function from these variables."""

    @abstractmethod
    def spellings(self) -> Value:
        """A dict from each string that the code can meet to its characters."""

    @contextmanager
    def dry(self) -> Iterator[None]:
        builder, self.builder = self.builder, None
        try:
            yield
        finally:
            self.builder = builder

    def emit(self, kind: Any, code: Callable[[Any], Any]) -> Value:
        return Value(kind, self.builder and code(self.builder))

    def blank(self, kind: Any) -> Value:
        return self.emit(kind, lambda b: self.context.get_constant_null(kind))

    def known(self, value: Any) -> Value:
        return self.blank(Known(value))

    def require(self, condition: Value, reason: str) -> None:
        if self.builder:
            with cgutils.if_unlikely(self.builder, self.builder.not_(condition.code)):
                self.fail(reason)

    def pack(self, items: Iterable[Any], cls: Any = tuple) -> Value:
        values = [self.constant(item) for item in items]
        kind, codes = tuple_of((value.kind for value in values), cls), [value.code for value in values]
        if all(isinstance(code, ir.Constant) for code in codes):
            return self.emit(kind, lambda b: ir.Constant(self.context.get_value_type(kind), codes))
        return self.emit(kind, lambda b: self.context.make_tuple(b, kind, codes))

    def record(self, record: Any) -> Value:
        return self.pack(record, type(record))

    def field(self, value: Value, i: int) -> Value:
        return self.emit(value.kind[i], lambda b: memory.extract(b, value.code, i))

    def items(self, value: Value) -> list[Value]:
        return [self.field(value, i) for i in range(len(value.kind))]

    def partial(self, function: Any, *args: Any) -> Value:
        return self.record(Partial(function, self.pack(args), self.known(()), ()))

    def is_present(self, value: Value) -> Value:
        """`value is not None`."""
        if not isinstance(value.kind, types.Optional):
            return self.constant(value.kind != NONE)
        return self.emit(BOOL, lambda b: b.extract_value(value.code, 1))

    def present(self, value: Value) -> Value:
        """A value that may be None, where None will not do."""
        if not isinstance(value.kind, types.Optional):
            return value
        self.require(self.is_present(value), "a value is None")
        return self.emit(value.kind.type, lambda b: b.extract_value(value.code, 0))

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        if isinstance(condition.kind, types.Literal):
            return yes if condition.kind.literal_value else no
        kind = unify(yes.kind, no.kind)
        yes, no = self.cast(yes, kind), self.cast(no, kind)
        return self.emit(kind, lambda b: b.select(condition.code, yes.code, no.code))

    def both(self, a: Value, b: Value) -> Value:
        return self.select(a, b, self.constant(False))

    def either(self, a: Value, b: Value) -> Value:
        return self.select(a, self.constant(True), b)

    def negate(self, condition: Value) -> Value:
        return self.select(condition, self.constant(False), self.constant(True))

    def when(self, condition: Value, compute: Callable[[], Value]) -> Value:
        """`compute()`, which runs only if the condition holds; else zeros of the same kind."""
        if not (b := self.builder):
            return Value(general(compute().kind), None)
        before = b.block
        with b.if_then(condition.code):
            value = compute()
            value, inside = self.cast(value, general(value.kind)), b.block
        merged = b.phi(value.code.type)
        merged.add_incoming(value.code, inside)
        merged.add_incoming(value.code.type(None), before)
        return Value(value.kind, merged)

    def cast(self, value: Value, kind: Any) -> Value:
        """The value as one of a wider kind, or of a narrower one if at run time it fits."""
        source = value.kind
        if source == kind:
            return value
        if source == NEVER or (source == NONE and isinstance(kind, types.Optional)):
            return self.blank(kind)
        if isinstance(kind, types.Optional):
            valid = self.is_present(value)
            inner = self.when(valid, lambda: self.cast(self.present(value), kind.type))
            return self.emit(kind, lambda b: cgutils.make_anonymous_struct(b, [inner.code, valid.code]))
        if isinstance(source, types.Optional):
            return self.cast(self.present(value), kind)
        if (
            isinstance(source, types.BaseTuple)
            and isinstance(kind, types.BaseTuple)
            and len(source) == len(kind)
        ):
            fields = self.pack(self.cast(*pair) for pair in zip(self.items(value), kind))
            return self.emit(kind, lambda b: memory.rebuild(self.context, b, kind, fields.code))
        if isinstance(kind, Row) and is_tuple(source):
            return self.row(self.items(value), kind)
        if isinstance(kind, Row) and isinstance(source, Row):
            if source.item in (kind.item, NEVER):
                return Value(kind, value.code)
            self.call(list.extend, copy := self.row([], kind), value)
            return copy
        if general(source) == kind or (isinstance(source, types.IntEnumMember) and kind == INT):
            return Value(kind, value.code)
        if is_number(source) and is_number(kind):
            if (source, kind) == (types.uint64, INT):
                self.require(self.emit(BOOL, lambda b: b.icmp_signed(">=", value.code, WORD(0))), TOO_LARGE)
            source = INT if isinstance(source, types.IntEnumMember) else general(source)
        elif not (isinstance(source, types.Array) and isinstance(kind, types.Array) and unify(source, kind)):
            raise Refusal(f"a value is sometimes {describe(kind)} and sometimes {describe(source)}")
        return self.emit(kind, lambda b: self.context.cast(b, value.code, source, kind))

    def row(self, items: list[Value], kind: Row, length: Value | None = None) -> Value:
        """A new row that holds `items`, or that has `length` items which the caller will put."""
        self.widen(kind, *(item.kind for item in items))
        count = self.constant(len(items)) if length is None else length
        row = self.emit(kind, lambda b: self.arena.row(kind, count.code))
        for i, item in enumerate(items):
            self.put(row, self.constant(i), item)
        return row

    def widen(self, row: Row, *kinds: Any) -> None:
        if row.is_mutable:
            row.items.root.kind = item_of([row.item, *kinds])

    def put(self, row: Value, position: Value, item: Value) -> None:
        """Store an item at a position that is known to exist."""
        self.widen(row.kind, item.kind)
        item = self.cast(item, row.kind.item)
        if self.builder:
            self.arena.store(item.kind, item.code, self.arena.item(row.kind, row.code, position.code))

    def at(self, sequence: Value, position: Value) -> Value:
        """The item of a tuple or row at a position that is known to exist."""
        kind, arena = item_of(sequence.kind), self.arena
        if kind == NEVER:
            return self.blank(NEVER)
        if isinstance(sequence.kind, Row):
            return self.emit(
                kind, lambda b: arena.load(kind, arena.item(sequence.kind, sequence.code, position.code))
            )
        alike = self.cast(sequence, tuple_of([kind] * len(sequence.kind)))
        return self.emit(kind, lambda b: memory.pick(b, alike.code, position.code))

    def native(self, function: Any, /, *args: Value, **keywords: Value) -> Value:
        """A call as Numba has it. `function` is a Python callable, or Numba's type of a method of `args[0]`."""
        receiver = [args[0].code] if isinstance(function, types.BoundFunction) else []
        args = args[len(receiver) :]
        typing = self.context.typing_context
        callee = function if isinstance(function, types.Type) else typing.resolve_value_type(function)
        kinds = {name: general(value.kind) for name, value in keywords.items()}
        key = callee, tuple(general(arg.kind) for arg in args), tuple(kinds.items())
        if key not in self._signatures:
            self._signatures[key] = typing.resolve_function_type(callee, key[1], kinds)
        if (signature := self._signatures[key]) is None:
            raise TypeError(f"Numba has no {function} for these arguments")
        return self.emit(
            signature.return_type, lambda b: self._lower(callee, signature, receiver, args, keywords)
        )

    def _lower(self, callee: Any, signature: Any, receiver: list[Any], args: Any, keywords: Any) -> Any:
        context, b, kinds = self.context, self.builder, signature.args

        def given(i: int, parameter: Any, value: Value) -> Any:
            return context.cast(b, value.code, general(value.kind), kinds[i])

        def default(i: int, parameter: Any, value: Any) -> Any:
            return context.get_constant_generic(b, kinds[i], value)

        def rest(i: int, parameter: Any, values: Any) -> Any:
            return given(i, parameter, self.pack(values))

        if signature.pysig is None:
            codes = [given(i, None, value) for i, value in enumerate(args)]
        else:
            codes = list(fold_arguments(signature.pysig, args, keywords, given, default, rest))
        result = context.get_function(callee, signature)(b, receiver + codes)
        return self.arena.adopt(
            signature.return_type, context.get_dummy_value() if result is None else result
        )

    def number(self, value: Value) -> Value:
        """An int or a float, for arithmetic."""
        value = self.present(value)
        if not is_number(value.kind):
            raise Refusal(f"a number is needed, and this is {describe(value.kind)}")
        return self.cast(value, FLOAT if isinstance(value.kind, types.Float) else INT)

    def index(self, value: Value) -> Value:
        """An int, which stays a literal if it is one."""
        if isinstance(value.kind, types.Literal):
            return self.constant(int(value.kind.literal_value))
        if (value := self.number(value)).kind != INT:
            raise Refusal("an int is needed, and this may be a float")
        return value

    def is_below(self, position: Value, length: Value) -> Value:
        """`0 <= position < length`."""
        return self.emit(BOOL, lambda b: b.icmp_unsigned("<", position.code, length.code))

    def counter(self) -> Value:
        """A pointer to a fresh zero."""

        def allocate(b: Any) -> Any:
            cell = cgutils.alloca_once(b, WORD)
            b.store(WORD(0), cell)
            return cell

        return self.emit(types.CPointer(INT), allocate)
