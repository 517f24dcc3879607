"""`po.solve`: enumerate a problem, solve its table, and report in the problem's own terms."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace

from playout.dp.enumeration.limits import MAX_STATES
from playout.dp.enumeration.table import EnumeratedTable
from playout.dp.grid.accuracy import Accuracy
from playout.dp.grid.advice import suggesting_a_grid
from playout.dp.grid.plan import GridPlan
from playout.dp.labels import labelled_policy, labelled_values
from playout.dp.score import TOLERANCE, Score, score_of_start, with_enough_tail
from playout.dp.solution import Iteration, Solution
from playout.dp.solvers.backward_induction import solve_by_levels
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import METHODS, SolverOptions
from playout.dp.solvers.trace import trace
from playout.dp.terminal_values import terminal_values
from playout.dp.unrolling import Unrolled, enumerate_every_step, unrolled
from playout.errors import PlayoutError
from playout.policies.grid import GridPolicy, GridQValues, GridValues
from playout.problems.load import prepare
from playout.problems.tables.transitions import signs
from playout.problems.task import Task
from playout.typing import Points, ProblemLike
from playout.util.options import one_of, real, whole
from playout.util.progress import progress

_EVERY_STEP = (
    10_000_000  # Up to this many states times steps, states get values at steps where they cannot be.
)


def solve(
    problem: ProblemLike,
    method: str = "auto",
    tolerance: float = TOLERANCE,
    *,
    points: Points | None = None,
    nodes: int | None = None,
    max_states: int = MAX_STATES,
    max_iterations: int = SolverOptions.max_iterations,
    keep_iterates: bool = False,
) -> Solution:
    """Find an optimal policy and its value by dynamic programming, with a bound on the error.

    The problem's objective says what is maximised or minimised. A horizon is part of it, and a time limit is not.
    Two-player games are solved by minimax.

    Parameters
    ----------
    problem : ProblemLike
        A table, or a model whose reachable states and random outcomes can be listed.
    method : {"auto", "value-iteration", "policy-iteration"}, default "auto"
        "auto" combines several methods for speed. The others are as in Sutton and Barto, chapter 4. A problem with
        a horizon is always solved by backward induction.
    tolerance : float, default 1e-6
        The largest error bound to accept.
    points : dict of str to array_like, or array_like, optional
        A grid for the state's continuous fields, by name; for a state that is one number, just the array. Other
        fields stay exact. A next state is shared among its neighbouring points by multilinear weights.
    nodes : int, optional
        The number of outcomes that stand for each continuous draw. With `points` there is a default, from 3 to 41.
    max_states : int, default 20,000,000
        The most reachable states that a model may have.
    max_iterations : int, default 1,000,000
        The most sweeps of policy improvement.
    keep_iterates : bool, default False
        Keep each iteration's values and policy in `Solution.iterates`. It needs one of the two textbook methods.

    Returns
    -------
    Solution
        The policy, its value from the start, the error bound, and the values of all states and actions.

    Raises
    ------
    NotEnumerableError
        If the outcomes of a step cannot be listed, as with a continuous draw and no `points` or `nodes`.
    TooLargeError
        If there are more than `max_states` states, or the table does not fit in memory.
    UnboundedError
        If the total reward is infinite or undefined.
    NotConvergedError
        If no bound within `tolerance` can be proved.
    PlayoutError
        If an edge of the grid spoils the answer.

    See Also
    --------
    tabulate : List a model's transitions without solving them.
    predict : Find the values of a given policy.

    Examples
    --------
    >>> import playout as po
    >>> solution = po.solve("gambler")
    >>> round(solution.values[50], 6)
    0.4
    >>> solution.error_bound <= 1e-6
    True
    """
    began = time.perf_counter()
    task = prepare(problem)
    one_of("method", method, METHODS)
    tolerance = real("tolerance", tolerance, 0, strict=True)
    max_iterations = whole("max_iterations", max_iterations)
    if keep_iterates:
        _require_iterations(task, method)
    solver = functools.partial(
        _solve_discrete,
        method=method,
        tolerance=tolerance,
        max_iterations=max_iterations,
        max_states=max_states,
    )
    if points is None and nodes is None:
        with suggesting_a_grid(task):
            solution = solver(task, keep_iterates=keep_iterates)
    else:
        solution = _solve_on_grid(GridPlan.of(task, points, nodes, max_states), solver, keep_iterates)
    solution.seconds = time.perf_counter() - began
    return solution


def _solve_on_grid(plan: GridPlan, solver: Callable[..., Solution], keep_iterates: bool) -> Solution:
    """Solve the grid's table, and give its answer for all states of the true model."""

    def optimum(task: Task) -> float:
        return solver(task, max_states=8 * plan.max_states).value

    solution, listed = plan.run(functools.partial(solver, keep_iterates=keep_iterates))
    table = solution.policy
    table.task = plan.model
    accuracy = Accuracy(plan, listed, solution.value, GridPolicy(table, plan.axes), optimum)
    return replace(
        solution,
        policy=GridPolicy(table, plan.axes, solution.q),
        values=GridValues.of(solution.values, plan.axes),
        q=GridQValues.of(solution.q, plan.axes),
        options={**solution.options, "grid": accuracy.description, "nodes": accuracy.nodes},
        _accuracy=accuracy,
    )


def _solve_discrete(
    task: Task,
    method: str,
    tolerance: float,
    max_iterations: int,
    max_states: int,
    keep_iterates: bool = False,
) -> Solution:
    listed = unrolled(task)

    def attempt(tail: float) -> tuple[tuple[EnumeratedTable, Optimum, int], Score]:
        enumerated = enumerate_every_step(listed, max_states=max_states, tail=tail)
        final = terminal_values(listed, enumerated.states.keys)
        table = enumerated.transitions
        # The rest of the tolerance is left for rounding, and for the tails of draws if any were cut.
        solver_tolerance = (0.8 if enumerated.cut.mass else 0.99) * tolerance
        with progress("Solving") as update:
            options = SolverOptions("auto" if task.uses_step else method, max_iterations, update)
            if enumerated.levels and len(enumerated.levels) * table.n_states > _EVERY_STEP:
                optimum = solve_by_levels(table, listed.objective.discount, enumerated.levels, options, final)
            else:
                optimum = optimise(table, listed.objective, solver_tolerance, options, final)
        score = score_of_start(table.start, optimum, tolerance, signs(table))
        return (enumerated, optimum, options.iterations), score._replace(
            tail_error=enumerated.cut.error(table, optimum)
        )

    (enumerated, optimum, iterations), score = with_enough_tail(attempt, tolerance)
    values, q = labelled_values(listed, enumerated, optimum)
    iterates = None
    if keep_iterates:
        iterates = _iterates(listed, enumerated, optimum, tolerance, SolverOptions(method, max_iterations))
        iterations = len(iterates)
    return Solution(
        value=task.objective.convert(score.mean),
        error_bound=score.error_bound,
        policy=labelled_policy(listed, enumerated, optimum),
        values=values,
        q=q,
        iterations=listed.horizon if isinstance(listed, Unrolled) else iterations,
        iterates=iterates,
        seconds=0.0,
        options=task.settings() | {"method": method, "tolerance": tolerance},
        objective=task.objective,
        _table=enumerated.transitions,
        _optimum=optimum,
    )


def _require_iterations(task: Task, method: str) -> None:
    if task.objective.horizon:
        raise PlayoutError(
            "A horizon is solved by backward induction, which has no iterates to keep. "
            "Its stages are solution.values.at(step) and solution.policy(state, step)."
        )
    if method == "auto":
        raise PlayoutError('keep_iterates needs method="value-iteration" or method="policy-iteration".')


def _iterates(
    task: Task, enumerated: EnumeratedTable, optimum: Optimum, tolerance: float, options: SolverOptions
) -> list[Iteration]:
    iterates = []
    steps = trace(enumerated.transitions, task.objective, optimum, tolerance, options)
    for number, (values, choice) in enumerate(steps):
        so_far = replace(optimum, values=values, choice=choice)
        labelled, _ = labelled_values(task, enumerated, so_far)
        iterates.append(Iteration(number, labelled, labelled_policy(task, enumerated, so_far)))
    return iterates
