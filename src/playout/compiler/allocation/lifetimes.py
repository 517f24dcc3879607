"""How long a list or an array can live, read from the LLVM text of the function that makes it."""

import collections
import re

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_LOCAL = re.compile(f"%({_NAME})")
_LABEL = re.compile(f"({_NAME}):")
_TARGET = re.compile(f"label %({_NAME})")
_INSTRUCTION = re.compile(rf"  (?:%({_NAME}) = )?(?:tail )?(\w+)")
_PASSING_ON = {"phi", "select", "freeze", "insertvalue", "extractvalue"}
_LOOKING = {"icmp", "ptrtoint"}


class Lifetimes:
    """For the lines of one function's body. An allocation is named by the position of its line."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.block_of: list[str] = []
        self.successors: dict[str, list[str]] = collections.defaultdict(list)
        self.users: dict[str, list[int]] = collections.defaultdict(list)
        block = ""
        for position, line in enumerate(lines):
            if label := _LABEL.match(line):
                block = label[1]
            else:
                self.successors[block] += _TARGET.findall(line)
                for name in _LOCAL.findall(line):
                    self.users[name].append(position)
            self.block_of.append(block)
        self.finish_order = self._finish_order(self.block_of[0])

    def _finish_order(self, *starts: str) -> dict[str, int]:
        """The blocks that a depth-first search reaches. A block finishes after all that it dominates."""
        order: dict[str, int] = {}
        seen = set()
        path = [("", iter(starts))]
        while path:
            block, successors = path[-1]
            if (successor := next(successors, None)) is None:
                order[block] = len(order)
                path.pop()
            elif successor not in seen:
                seen.add(successor)
                path.append((successor, iter(self.successors[successor])))
        return order

    def is_repeated(self, allocation: int) -> bool:
        """Whether it lies in a loop."""
        block = self.block_of[allocation]
        return block in self._finish_order(*self.successors[block])

    def is_brief(self, allocation: int) -> bool:
        """Whether what it makes is gone before the function returns, and before it makes the next.

        That holds if the reference stays in registers, and no phi that dominates the allocation can take it.
        """
        finish = self.finish_order.get(self.block_of[allocation], 0)
        holders = [allocation]
        for holder in holders:
            for position in self.users[self._parts(holder)[0]]:
                line = self.lines[position]
                operation = self._parts(position)[1]
                if position in holders or operation in _LOOKING or (operation == "call" and "@NRT_" in line):
                    continue
                if operation not in _PASSING_ON:
                    return False
                if operation == "phi" and self.finish_order.get(self.block_of[position], -1) >= finish:
                    return False
                holders.append(position)
        return True

    def _parts(self, position: int) -> tuple[str, str]:
        """An instruction's result and its operation."""
        found = _INSTRUCTION.match(self.lines[position])
        return (found[1], found[2]) if found else ("", "")
