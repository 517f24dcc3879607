"""`po.tabulate`: the exact table of a problem that was written as a simulator."""

from playout.dp.enumeration.limits import MAX_STATES
from playout.dp.enumeration.table import EnumeratedTable, enumerate_table
from playout.dp.grid.advice import suggesting_a_grid
from playout.dp.grid.plan import GridPlan
from playout.dp.score import TOLERANCE, Score, with_enough_tail
from playout.dp.solvers.reshape import unshared
from playout.dp.terminal_values import terminal_values
from playout.dp.unrolling import Unrolled, unrolled
from playout.problems.load import prepare
from playout.problems.tables.table import Table
from playout.problems.tables.transitions import signs
from playout.problems.task import Task
from playout.typing import Points, ProblemLike


def tabulate(
    problem: ProblemLike,
    *,
    points: Points | None = None,
    nodes: int | None = None,
    max_states: int = MAX_STATES,
) -> Table:
    """List a model's reachable states and transitions as an exact table.

    `step` is run once for each outcome of its random draws, so the probabilities are exact and nothing is sampled.

    Parameters
    ----------
    problem : ProblemLike
        A model whose reachable states and random outcomes can be listed. A table is returned as it is.
    points : dict of str to array_like, or array_like, optional
        A grid for the state's continuous fields, by name; for a state that is one number, just the array. Other
        fields stay exact. A next state is shared among its neighbouring points by multilinear weights.
    nodes : int, optional
        The number of outcomes that stand for each continuous draw. With `points` there is a default, from 3 to 41.
    max_states : int, default 20,000,000
        The most reachable states that the model may have.

    Returns
    -------
    Table
        It has the problem's objective, its states and actions as labels, and each action's expected reward.
        If the model has a parameter named `step`, the states are pairs `(state, step)`, and there is no horizon.

    Raises
    ------
    NotEnumerableError
        If the outcomes of a step cannot be listed, as with a continuous draw and no `points` or `nodes`.
    TooLargeError
        If there are more than `max_states` states, or the table does not fit in memory.
    NotConvergedError
        If rewards grow so fast along the tail of a draw that it cannot be cut off.

    Examples
    --------
    >>> import playout as po
    >>> table = po.tabulate("gambler")
    >>> round(po.solve(table).values[50], 6)
    0.4
    """
    task = prepare(problem)
    if points is not None or nodes is not None:
        plan = GridPlan.of(task, points, nodes, max_states)
        return plan.run(lambda gridded: _table_of(gridded, max_states))[0]
    if task.table is not None:
        return task.table
    with suggesting_a_grid(task):
        return _table_of(task, max_states)


def _table_of(task: Task, max_states: int) -> Table:
    task = unrolled(task)

    def attempt(tail: float) -> tuple[EnumeratedTable, Score]:
        enumerated = enumerate_table(task, steps=task.objective.horizon, max_states=max_states, tail=tail)
        table = enumerated.transitions
        first_reward = float(table.start @ table.reward[table.first_pair[:-1]])
        return enumerated, Score(first_reward, 0.0, tail_error=enumerated.cut.error_over(table, 1))

    enumerated, _ = with_enough_tail(attempt, TOLERANCE)
    keys = enumerated.states.keys
    codec, keys = task.codec.plain(keys) if isinstance(task, Unrolled) else (task.codec, keys)
    table = Table.from_transitions(
        unshared(enumerated.transitions),
        actions=task.actions.labels,
        codec=codec,
        keys=keys,
        objective=task.objective,
        name=task.name,
        is_game=task.is_game,
    )
    table.depth = enumerated.depth
    if (final := terminal_values(task, enumerated.states.keys)) is not None:
        table.terminal_values = task.objective.convert(final * signs(enumerated.transitions))
    return table
