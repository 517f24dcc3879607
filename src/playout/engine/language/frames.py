"""Running a function's bytecode on staged values: the instructions within one block."""

import builtins
import operator
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

from numba import types

from playout.engine.language import dicts, objects, sequences
from playout.engine.language.bytecode import Step, outline
from playout.engine.language.kinds import NEVER, Closure, Generator, Known, Refusal, Slice, Super, class_of
from playout.engine.language.operators import BINARY, COMPARISONS, combine
from playout.engine.language.stage import Stage, Value

RETURN = sys.maxsize
"""The block that follows a return. Its only variable is the result."""

State = dict[Any, Value]
"""Variables by name, whether each is assigned under "name?", and the stack by depth."""

Exits = tuple[Value | None, list[tuple[int, State]]]
"""Where a block goes: to the only target, or on a condition to the first and else to the second."""

_NULL = Known(("null",))  # What CPython pushes beside a callable.
_IDLE = ("NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "MAKE_CELL")
_UNARY = {
    "UNARY_NEGATIVE": operator.neg,
    "UNARY_POSITIVE": operator.pos,
    "UNARY_INVERT": operator.invert,
    "UNARY_NOT": operator.not_,
    "TO_BOOL": bool,
    "GET_ITER": sequences.cursor,
    "LIST_TO_TUPLE": tuple,
    "INTRINSIC_LIST_TO_TUPLE": tuple,
    "INTRINSIC_UNARY_POSITIVE": operator.pos,
}
_UNSUPPORTED = {
    "FORMAT": "makes a new string",
    "BUILD_STRING": "makes a new string",
    "CONVERT": "makes a new string",
    "BEFORE_WITH": "is a with statement",
    "GET_YIELD": "uses yield from",
    "DELETE": "deletes something",
    "STORE_GLOBAL": "assigns to a global",
}


class Frame:
    """One pass through one block of `function`."""

    def __init__(
        self, stage: Stage, function: FunctionType, state: State, nested: dict[Any, FunctionType]
    ) -> None:
        self.stage, self.function, self.code, self.nested = stage, function, function.__code__, nested
        self.names = {name: value for name, value in state.items() if isinstance(name, str)}
        self.stack = [state[depth] for depth in range(len(state) - len(self.names))]
        self.keywords: tuple[str, ...] = ()

    def state(self, *extra: Value, drop: int = 0) -> State:
        return {**self.names, **dict(enumerate([*self.stack[: len(self.stack) - drop], *extra]))}

    def pop(self, count: int) -> list[Value]:
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return taken

    def apply(self, function: Any, count: int, *more: Any) -> None:
        """Replace the top `count` values with `function` of them."""
        args = self.pop(count)
        self.stack.append(self.stage.call(function, *args, *more))

    def run(self, step: Step, following: int) -> Exits | None:
        """Carry out an instruction. One that ends its block says where it goes."""
        if step.jumps or step.name in ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE"):
            return self.leave(step, following)
        name = step.value if step.name == "CALL_INTRINSIC_1" else step.name
        if name in _UNARY:
            self.apply(_UNARY[name], 1)
        elif name not in _IDLE and not any(
            part(step) for part in (self.move, self.operate, self.build, self.invoke)
        ):
            what = next(
                (text for start, text in _UNSUPPORTED.items() if name.startswith(start)), f"needs {name}"
            )
            raise Refusal(f"this {what}")
        return None

    def leave(self, step: Step, following: int) -> Exits:
        stage, name, names = self.stage, step.name, self.names
        if name.startswith("RETURN"):
            result = self.stack.pop() if name == "RETURN_VALUE" else stage.constant(step.value)
            return None, [(RETURN, {0: names.get("$total", result)})]
        if name == "YIELD_VALUE":  # See `sequences.fold`.
            total = names["$total"] = stage.call(names["$fold"], names["$total"], self.stack.pop())
            enough = stage.call(bool, stage.call(names["$until"], total))
            return enough, [(RETURN, {0: total}), (following, self.state(stage.constant(None)))]
        if name == "FOR_ITER":
            found, item = stage.items(stage.call(sequences.advance, self.stack[-1]))
            after = self.state(drop=1) if sys.version_info < (3, 12) else self.state(stage.constant(None))
            return found, [(following, self.state(item)), (step.value, after)]
        if "IF" not in name:
            return None, [(step.value, self.state())]
        condition = stage.is_present(self.stack[-1]) if "NONE" in name else stage.call(bool, self.stack[-1])
        exits = [(step.value, self.state(drop="OR_POP" not in name)), (following, self.state(drop=1))]
        return condition, exits if "TRUE" in name or "NOT_NONE" in name else exits[::-1]

    def move(self, step: Step) -> bool:
        """Instructions that load, store and shuffle."""
        stage, stack, name = self.stage, self.stack, step.value
        match step.name:
            case "LOAD_CONST":
                stack.append(stage.constant(name))
            case "LOAD_CLOSURE" | "LOAD_FAST_AND_CLEAR":
                stack.append(self.peek(name))
            case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_DEREF":
                is_cell = step.name != "LOAD_DEREF" and name in outline(self.code).shared
                stack.append(self.peek(name) if is_cell else self.load(name))
            case "LOAD_GLOBAL":
                scope = self.function.__globals__
                found = self.names.get(f"global {name}") or stage.constant(
                    scope[name] if name in scope else getattr(builtins, name)
                )
                pair = [stage.blank(_NULL), found] if step.number & 1 else [found]
                stack.extend(pair if sys.version_info < (3, 13) else pair[::-1])
            case "STORE_FAST" | "STORE_DEREF":
                self.store(name, stack.pop())
            case "DELETE_FAST":
                self.names[f"{name}?"] = stage.constant(False)
            case "IMPORT_NAME":
                level, wanted = self.pop(2)
                if level.kind.literal_value:
                    raise Refusal("this is a relative import inside a function")
                stack.append(
                    stage.known(sys.modules[name if wanted.kind != types.none else name.partition(".")[0]])
                )
            case "IMPORT_FROM":
                stack.append(stage.call(getattr, stack[-1], name))
            case "PUSH_NULL" | "RETURN_GENERATOR":
                stack.append(stage.blank(_NULL))
            case "POP_TOP" | "END_FOR":
                self.pop(2 if step.name == "END_FOR" and sys.version_info < (3, 13) else 1)
            case "COPY":
                stack.append(stack[-step.number])
            case "SWAP":
                stack[-1], stack[-step.number] = stack[-step.number], stack[-1]
            case _:
                return False
        return True

    def peek(self, name: str) -> Value:
        if name in self.names or name not in self.code.co_freevars:
            return self.names.get(name) or self.stage.blank(NEVER)
        cells = dict(zip(self.code.co_freevars, self.function.__closure__ or ()))
        return self.stage.constant(cells[name].cell_contents)

    def load(self, name: str) -> Value:
        value, reason = self.peek(name), f"{name} has no value yet"
        if value.kind == NEVER:
            raise Refusal(reason)
        if (assigned := self.names.get(f"{name}?")) and assigned.kind != types.literal(True):
            self.stage.require(assigned, reason)
        return value

    def store(self, name: str, value: Value) -> None:
        if name in self.code.co_freevars:
            raise Refusal(f"this assigns to {name}, which belongs to an enclosing function")
        if name in self.code.co_cellvars:
            self.names = {other: self.recapture(held, name, value) for other, held in self.names.items()}
        self.names[name], self.names[f"{name}?"] = value, self.stage.constant(True)

    def recapture(self, held: Value, name: str, value: Value) -> Value:
        """A closure holds copies of its variables, so those made here get the new value too."""
        stage, cls = self.stage, class_of(held.kind)
        if cls not in (tuple, Closure, Generator):
            return held
        parts = [self.recapture(part, name, value) for part in stage.items(held)]
        if cls is not tuple and parts[0].kind.value.__code__ in self.code.co_consts:
            free, names = parts[0].kind.value.__code__.co_freevars, parts[1].kind.value
            parts[2] = stage.pack(
                value if n == name and n in free else v for n, v in zip(names, stage.items(parts[2]))
            )
        return stage.pack(parts, cls)

    def operate(self, step: Step) -> bool:
        """Operators, attributes, subscripts and patterns."""
        stage, stack = self.stage, self.stack
        match step.name:
            case "BINARY_OP":
                in_place = step.value.endswith("=")
                a, b = self.pop(2)
                stack.append(combine(stage, BINARY[step.value.removesuffix("=")], a, b, in_place))
            case "COMPARE_OP":
                self.apply(COMPARISONS[step.value], 2)
            case "IS_OP" | "CONTAINS_OP":
                a, b = self.pop(2)
                found = stage.call(operator.is_ if step.name == "IS_OP" else operator.contains, b, a)
                stack.append(stage.negate(found) if step.number else found)
            case "BINARY_SUBSCR":
                self.apply(operator.getitem, 2)
            case "BINARY_SLICE":
                self.apply(slice, 2)
                self.apply(operator.getitem, 2)
            case "STORE_SUBSCR" | "STORE_SLICE":
                if step.name == "STORE_SLICE":
                    self.apply(slice, 2)
                value, target, key = self.pop(3)
                stage.call(operator.setitem, target, key, value)
            case "DELETE_SUBSCR":
                stage.call(operator.delitem, *self.pop(2))
            case "LOAD_ATTR" | "LOAD_METHOD":
                self.apply(getattr, 1, step.value)
                if step.name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and step.number & 1):
                    stack.append(stage.blank(_NULL))
            case "LOAD_SUPER_ATTR":
                found = stage.call(getattr, stage.pack(self.pop(3)[1:], Super), step.value)
                stack.extend([found, stage.blank(_NULL)] if step.number & 1 else [found])
            case "STORE_ATTR":
                value, target = self.pop(2)
                stage.call(setattr, target, step.value, value)
            case "UNPACK_SEQUENCE":
                stack.extend(reversed(sequences.unpack(stage, stack.pop(), step.number)))
            case "UNPACK_EX":
                stack.extend(
                    reversed(sequences.unpack_around(stage, stack.pop(), step.number & 255, step.number >> 8))
                )
            case "GET_LEN":
                stack.append(stage.call(len, stack[-1]))
            case "MATCH_SEQUENCE":
                stack.append(stage.call(isinstance, stack[-1], (tuple, list, range)))
            case "MATCH_CLASS":
                self.apply(objects.match_class, 3, step.number)
            case _:
                return False
        return True

    def build(self, step: Step) -> bool:
        """Displays and comprehensions."""
        stage, stack, count = self.stage, self.stack, step.number
        match step.name:
            case "BUILD_TUPLE":
                stack.append(stage.pack(self.pop(count)))
            case "BUILD_SLICE":
                stack.append(stage.pack([*self.pop(count), None][:3], Slice))
            case "BUILD_LIST" | "BUILD_SET":
                items = stage.pack(self.pop(count))
                cls = list if step.name == "BUILD_LIST" else set
                stack.append(items if step.is_fixed else stage.call(cls, items))
            case "LIST_APPEND" | "LIST_EXTEND" | "SET_ADD" | "SET_UPDATE":
                more = stack.pop() if step.name in ("LIST_EXTEND", "SET_UPDATE") else stage.pack(self.pop(1))
                stack[-count] = sequences.extend_display(stage, stack[-count], more)
            case "BUILD_MAP":
                pairs = self.pop(2 * count)
                stack.append(dicts.display(stage, pairs[::2], pairs[1::2]))
            case "BUILD_CONST_KEY_MAP":
                keys = stage.items(stack.pop())
                stack.append(dicts.display(stage, keys, self.pop(count)))
            case "MAP_ADD":
                key, value = self.pop(2)
                stage.call(operator.setitem, stack[-count], key, value)
            case "DICT_MERGE":
                more = stack.pop()
                named = dicts.keywords(stage, stack[-count]) | dicts.keywords(stage, more)
                stack[-count] = dicts.display(stage, list(named), list(named.values()))
            case "MAKE_FUNCTION":
                self.make_function(stack.pop().kind.value)
                for flag in 8, 4, 2, 1:
                    if (count or 0) & flag:
                        self.set_function(flag)
            case "SET_FUNCTION_ATTRIBUTE":
                self.set_function(count)
            case _:
                return False
        return True

    def make_function(self, code: CodeType) -> None:
        scope = self.function.__globals__
        cells = tuple(CellType() for _ in code.co_freevars)
        function = self.nested.setdefault((id(code), id(scope)), FunctionType(code, scope, None, None, cells))
        given = {name: value for name, value in self.names.items() if name.startswith("global ")}
        self.stack.append(objects.closure(self.stage, function, given))

    def set_function(self, flag: int) -> None:
        """Give a new function its defaults (1), keyword defaults (2) or closure (8)."""
        stage, (part, made) = self.stage, self.pop(2)
        function, given = objects.opened(stage, made)
        code = function.__code__
        if flag == 8:
            given.update(zip(code.co_freevars, stage.items(part)))
        elif flag == 2:
            given.update({f"={name}": value for name, value in dicts.keywords(stage, part).items()})
        elif flag == 1:
            names = code.co_varnames[: code.co_argcount]
            given.update({f"={name}": value for name, value in zip(names[::-1], stage.items(part)[::-1])})
        self.stack.append(objects.closure(stage, function, given))

    def invoke(self, step: Step) -> bool:
        stage = self.stage
        if step.name == "KW_NAMES":
            self.keywords = step.value
            return True
        if step.name in ("CALL", "CALL_KW"):
            if step.name == "CALL_KW":
                self.keywords = tuple(word.literal_value for word in self.stack.pop().kind)
            named = dict(zip(self.keywords, self.pop(len(self.keywords))))
            taken = self.pop(step.number - len(named) + 2)
            function, *args = (value for value in taken if value.kind != _NULL)
            self.keywords = ()
        elif step.name == "CALL_FUNCTION_EX":
            named = dicts.keywords(stage, self.stack.pop()) if step.number & 1 else {}
            function, rest = (value for value in self.pop(3) if value.kind != _NULL)
            args = objects.spread(stage, function, rest, len(named))
        else:
            return False
        if function.kind == Known(super):
            pair = args or [self.peek("__class__"), self.peek(self.code.co_varnames[0])]
            self.stack.append(stage.pack(pair, Super))
        else:
            self.stack.append(stage.call(function, *args, **named))
        return True
