"""Short loops are unrolled, and mean what they did."""

import numba
import numpy as np

from playout.compiler.language.inlining import inline_jit

WAYS = (0, 1), (1, 0), (1, 1), (1, -1)


def runs(board, row, column):
    total = 0
    for up, across in WAYS:
        for sign in range(-1, 2, 2):
            r, c = row, column
            while 0 <= r < 4 and 0 <= c < 4 and board[r, c]:
                total, r, c = total + 1, r + sign * up, c + sign * across
            if total == 5:
                break
            if total % 2:
                continue
            total += 10
    return total


def test_nested_loops_with_early_exits_give_pythons_answer(capfd):
    inner = inline_jit(runs)
    compiled = numba.njit(lambda board, row, column: inner(board, row, column))
    for board in np.random.default_rng(0).random((20, 4, 4)) < 0.7:
        assert all(compiled(board, *cell) == runs(board, *cell) for cell in np.ndindex(4, 4))
    assert capfd.readouterr().err == ""
