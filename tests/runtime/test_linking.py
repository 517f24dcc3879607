"""LLVM's optimiser leaves the meaning of the user's loops alone, and the user's own Numba as it was."""

from dataclasses import dataclass

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary

import playout as po
from playout.runtime import linking

FREE = np.array([1] * 9 + [0] * 3)


@dataclass
class Diagonals(po.Model):
    """With LLVM 22.1's `indvars`, the inner loop loses its test of `column`."""

    size: int = 7
    actions = [0]

    def start(self, rng):
        return rng.random() < 1e-5

    def step(self, is_rare, action, rng):
        size, reach = self.size, 0
        for first in range(size if is_rare else 0):
            column, row = first + 1, 1
            while row < size and 0 <= column < size and FREE[column]:
                column, row = column + 1, row + 1
            reach += column
        return is_rare, reach, True


def test_a_scan_keeps_its_loop_test():
    assert po.solve(Diagonals()).values[True] == pytest.approx(7 * 7)


def median_of_range(n):
    return np.median(np.sort(np.arange(n) % 5))


def test_numbas_implementations_are_not_optimised_its_way_for_us(monkeypatch):
    theirs = numba.njit(forceinline=True)(median_of_range)
    assert theirs(9) == 2
    linked, link = [], JITCodeLibrary.add_linking_library

    def record(library, other):
        linked.append(other)
        link(library, other)

    monkeypatch.setattr(JITCodeLibrary, "add_linking_library", record)
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    numba.njit(median_of_range, pipeline_class=linking.LibraryPipeline, **options).compile((numba.int64,))
    assert len(linked) > 5
    assert {library.name for library in linked if not isinstance(library, linking.Library)} <= {"nrt"}


COUNTING = """
define i64 @count(i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %next = add nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret i64 %next
}
"""


def test_indvars_is_off_for_us_alone():
    def has_loop_when_optimised(module):
        linking._optimize(module)
        return "phi" in str(module)

    with linking._without_indvars(llvm.parse_assembly(COUNTING)) as ours:
        assert has_loop_when_optimised(ours)
    assert not has_loop_when_optimised(llvm.parse_assembly(COUNTING))


@pytest.mark.parametrize("back_edge", ["none", "branch", "switch", "call"])
def test_every_way_back_counts_as_a_loop(back_edge):
    word = ir.IntType(64)
    function = ir.Function(ir.Module(), ir.FunctionType(word, [word]), "f")
    entry, end, body = (function.append_basic_block() for _ in range(3))  # `end` is listed before `body`.
    ir.IRBuilder(entry).branch(body)
    ir.IRBuilder(end).ret(word(0))
    builder = ir.IRBuilder(body)
    if back_edge == "call":
        builder.call(function, function.args)
    if back_edge == "switch":
        builder.switch(function.args[0], end).add_case(word(1), body)
    else:
        builder.cbranch(ir.IntType(1)(1), end, body if back_edge == "branch" else end)
    assert linking._has_loop(function) == (back_edge != "none")
