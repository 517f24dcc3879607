"""What can be told about a function's bytecode without running it: its blocks, loops and live variables."""

import dis
import functools
from types import CodeType
from typing import Any

RETURNS = ("RETURN_VALUE", "RETURN_CONST")
_ENDS = (*RETURNS, "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_JUMPS = frozenset(dis.hasjrel)
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}


class Step:
    """One instruction. A jump's `value` is the position of its target."""

    def __init__(self, name: str, number: Any, value: Any, line: int) -> None:
        self.name, self.number, self.value, self.line = name, number, value, line
        self.jumps = False
        self.is_fixed = (
            False  # Whether it builds a list that can be a tuple, whose items may then differ in kind.
        )


class Outline:
    """The instructions of some code, cut into blocks that are named by the position of their first."""

    def __init__(self, code: CodeType) -> None:
        self.steps = _steps(code)
        starts = {0} | {step.value for step in self.steps if step.jumps}
        starts |= {
            i + 1 for i, step in enumerate(self.steps) if step.jumps or step.name in (*_ENDS, "YIELD_VALUE")
        }
        edges = sorted(starts | {len(self.steps)})
        self.blocks = {start: range(start, end) for start, end in zip(edges, edges[1:])}  # noqa: RUF007
        self.shared = frozenset(code.co_cellvars + code.co_freevars)
        self._kept = self.shared.union(
            code.co_varnames[: "__class__" in code.co_freevars]
        )  # `super()` reads `self`.
        self.live = self._find_live()
        self.loops = self._find_loops()

    def _find_live(self) -> dict[int, set[str]]:
        live: dict[int, set[str]] = {start: set() for start in self.blocks}
        changed = True
        while changed:
            changed = False
            for start, block in reversed(self.blocks.items()):
                last = self.steps[block[-1]]
                names = set(self._kept)
                names.update(live[last.value] if last.jumps else ())
                names.update(() if last.name in _ENDS else live.get(block.stop, ()))
                for step in (self.steps[i] for i in reversed(block)):
                    if step.name == "STORE_FAST":
                        names.discard(step.value)
                    elif step.name.startswith("LOAD_FAST"):
                        names.add(step.value)
                changed |= names != live[start]
                live[start] = names
        return live

    def _find_loops(self) -> dict[int, set[str] | None]:
        """For each block that is jumped back to, the variables that may have changed; None for all."""
        back = [(step.value, i) for i, step in enumerate(self.steps) if step.jumps and step.value <= i]
        loops: dict[int, set[str] | None] = {}
        for start, end in back:
            for other, other_end in sorted(back):
                end = max(end, other_end) if start <= other <= end else end
            body = self.steps[start:end]
            stored = {
                step.value
                for step in body
                if step.name in ("STORE_FAST", "DELETE_FAST", "LOAD_FAST_AND_CLEAR")
            }
            loops[start] = None if any(step.name == "STORE_DEREF" for step in body) else stored
        return loops


def _steps(code: CodeType) -> list[Step]:
    steps, positions, line = [], {}, code.co_firstlineno
    for instruction in dis.get_instructions(code):
        positions[instruction.offset] = len(steps)
        line = (instruction.positions and instruction.positions.lineno) or line
        name, value = instruction.opname, instruction.argval
        if name == "KW_NAMES":
            value = code.co_consts[instruction.arg or 0]
        elif name in ("BINARY_OP", "CALL_INTRINSIC_1"):
            value = instruction.argrepr
        for part, its_value in zip(_PAIRS[name], value) if name in _PAIRS else [(name, value)]:
            steps.append(Step(part, instruction.arg, its_value, line))
        steps[-1].jumps = instruction.opcode in _JUMPS
    for i, step in enumerate(steps):
        step.value = positions[step.value] if step.jumps else step.value
        step.is_fixed = step.name == "BUILD_LIST" and _becomes_tuple(steps[i + 1 :])
    return steps


def _becomes_tuple(steps: list[Step]) -> bool:
    """Whether the list on top of the stack is only how CPython builds `(*a, b)` or the arguments of `f(*a, b)`."""
    above = 0
    for step in steps:
        if (
            not above
            and "LIST_TO_TUPLE" in f"{step.name}{step.value if step.name == 'CALL_INTRINSIC_1' else ''}"
        ):
            return True
        above += dis.stack_effect(dis.opmap[step.name], step.number)
        if above < 0 or step.jumps or step.name in _ENDS:
            break
        if not above and step.name not in ("LIST_APPEND", "LIST_EXTEND", "NOP", "EXTENDED_ARG"):
            break
    return False


@functools.lru_cache(4096)
def _outline(code: CodeType, lines: Any) -> Outline:
    return Outline(code)


def outline(code: CodeType) -> Outline:
    return _outline(code, code.co_linetable)  # Code with other lines may compare equal.
