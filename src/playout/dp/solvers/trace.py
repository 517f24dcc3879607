"""Every iteration of a textbook method, on the table as the user stated it.

A solver merges loops and shifts values on its way to a bound, and a student's working would show none of that. So
the iterations come from a run of their own, which also leaves the solver with nothing to record.
"""

from collections.abc import Iterator

import numpy as np

from playout.dp.errors import within_memory
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Optimum
from playout.dp.solvers.iterates import RelativeIterate, TotalIterate
from playout.dp.solvers.options import SolverOptions
from playout.errors import PlayoutError
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions

Step = tuple[np.ndarray, np.ndarray]
"""An iteration's values and choice."""


def trace(
    table: Transitions, objective: Objective, optimum: Optimum, tolerance: float, options: SolverOptions
) -> list[Step]:
    """List the iterations of `options.method`, which lead to `optimum`."""
    iterate: RelativeIterate | TotalIterate
    if optimum.gain is None:
        iterate = TotalIterate(reshape.absorbing_as_terminal(table), objective.discount, options)
    elif np.ptp(optimum.gain) <= 2 * optimum.error_bound:
        iterate = RelativeIterate(table, options)
        iterate.goal = tolerance
    else:
        raise PlayoutError("keep_iterates needs one gain for all states, and here it depends on the state.")
    if options.method == "value-iteration":
        iterations = _value_iterations(iterate, optimum, tolerance)
    else:
        iterations = _policy_iterations(iterate)
    steps = []
    for values, choice in iterations:
        with within_memory(32 * table.n_states):
            steps.append((values.copy(), choice.copy()))
    return steps


def _value_iterations(
    iterate: RelativeIterate | TotalIterate, optimum: Optimum, tolerance: float
) -> Iterator[Step]:
    """Yield the values after 0, 1, 2... sweeps from zero, each with its greedy policy, until they are the optimum's."""
    finite = np.isfinite(optimum.values)
    while True:
        iterate.improve_policy()
        yield iterate.values, iterate.choice
        if isinstance(iterate, RelativeIterate):
            is_done = iterate.has_converged()
        else:
            values = iterate.values[finite]
            is_still = np.abs(iterate.backed_up[finite] - values).max() <= iterate.rounding
            is_done = (
                is_still or np.abs(values - optimum.values[finite]).max() <= tolerance + optimum.error_bound
            )
        if is_done:
            return
        iterate.accept_backup()


def _policy_iterations(iterate: RelativeIterate | TotalIterate) -> Iterator[Step]:
    """Yield each policy with its own values, from the one that is greedy in the reward until one is stable."""
    if iterate.table.player.any():
        raise PlayoutError('A game has no iterates of policy iteration. Use method="value-iteration".')
    is_total = isinstance(iterate, TotalIterate) and iterate.discount == 1
    if is_total and (graph.paths_to_termination(iterate.table).distance < 0).any():
        raise PlayoutError(
            "Policy iteration needs a first policy that terminates, and some states never can. "
            'To keep the iterates, use method="value-iteration" or a discount.'
        )
    seen = set()
    while (key := hash(iterate.choice.tobytes())) not in seen:
        seen.add(key)
        if isinstance(iterate, RelativeIterate):
            iterate.evaluate_policy(iterate.values, np.inf)
        else:
            iterate.evaluate_policy(np.inf)
        seen.add(hash(iterate.choice.tobytes()))  # Evaluation redirects a policy that never terminates.
        yield iterate.values, iterate.choice
        iterate.improve_policy()
