"""The exact table of a problem that was written as a simulator."""

from typing import Any

from playout.dp.enumeration.table import MAX_STATES, EnumeratedTable, enumerate_table
from playout.dp.score import TOLERANCE, Score, with_enough_tail
from playout.dp.solvers.reshape import unshared
from playout.problems.load import prepare
from playout.problems.tables.table import Table


def tabulate(problem: Any, *, max_states: int = MAX_STATES) -> Table:
    """The problem's exact `Table`: its reachable states, found by rerunning `step` for each outcome of its draws.

    The table keeps the problem's states and actions as labels, and each pair's expected reward.
    """
    task = prepare(problem)
    if task.table is not None:
        return task.table

    def attempt(tail: float) -> tuple[EnumeratedTable, Score]:
        found = enumerate_table(task, steps=task.objective.horizon, max_states=max_states, tail=tail)
        table = found.transitions
        first = float(table.start @ table.reward[table.first_pair[:-1]])
        return found, Score(first, 0.0, tail_error=found.cut.error_over(table, 1))

    found, _ = with_enough_tail(attempt, TOLERANCE)
    table = Table.from_transitions(
        unshared(found.transitions),
        actions=task.actions.labels,
        codec=task.codec,
        keys=found.states.keys,
        objective=task.objective,
        name=task.name,
        is_game=task.is_game,
    )
    table.depth = found.depth
    return table
