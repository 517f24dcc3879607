"""`po.solve`."""

import time
from typing import Any

from playout.dp.enumeration.table import MAX_STATES, EnumeratedTable, enumerate_table
from playout.dp.labels import chosen, labelled
from playout.dp.score import TOLERANCE, Score, from_start, with_enough_tail
from playout.dp.solution import Solution
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import METHODS, SolverOptions
from playout.problems.load import prepare
from playout.problems.tables.transitions import signs
from playout.util.options import one_of, real, whole
from playout.util.progress import progress


def solve(
    problem: Any,
    method: str = "auto",
    tolerance: float = TOLERANCE,
    *,
    max_states: int = MAX_STATES,
    max_iterations: int = SolverOptions.max_iterations,
) -> Solution:
    """An optimal policy and its value, with a bound of at most `tolerance` on the error.

    `method` is "value-iteration" or "policy-iteration" as the textbook has them, or "auto", the fastest sound one.
    Games are solved by minimax. A time limit is no part of the objective; a horizon is.
    """
    began = time.perf_counter()
    one_of("method", method, METHODS)
    tolerance = real("tolerance", tolerance, 0, strict=True)
    max_iterations = whole("max_iterations", max_iterations)
    task = prepare(problem)

    def attempt(tail: float) -> tuple[tuple[EnumeratedTable, Optimum, SolverOptions], Score]:
        found = enumerate_table(task, steps=task.objective.horizon, max_states=max_states, tail=tail)
        table, share = found.transitions, 0.8 if found.cut.mass else 0.99
        with progress("Solving") as update:
            effort = SolverOptions(method, max_iterations, update)
            best = optimise(table, task.objective, share * tolerance, effort)
        score = from_start(table.start, best, tolerance, signs(table))
        return (found, best, effort), score._replace(tail_error=found.cut.error(table, best))

    (found, best, effort), score = with_enough_tail(attempt, tolerance)
    values, q = labelled(task, found, best)
    return Solution(
        value=score.mean,
        error_bound=score.error_bound,
        policy=chosen(task, found, best),
        values=values,
        q=q,
        iterations=effort.iterations,
        seconds=time.perf_counter() - began,
        options=task.settings() | {"method": method, "tolerance": tolerance},
        objective=task.objective,
        _table=found.transitions,
        _best=best,
    )
