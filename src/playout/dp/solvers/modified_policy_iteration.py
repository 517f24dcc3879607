"""Modified policy iteration (Puterman, 1994, section 6.5): each policy is evaluated by only a few sweeps."""

from dataclasses import dataclass

import numpy as np

from playout.dp.solvers.extrapolation import Extrapolation
from playout.dp.solvers.iterates import Iterate

WINDOW = 27  # The progress of an evaluation is judged over this many sweeps.


@dataclass(frozen=True)
class Limits:
    """When to give up, so that a method better suited to a slowly mixing table can take over."""

    max_iterations: float = np.inf
    max_sweeps: int = 32
    """The most sweeps that one policy gets."""
    halving_iterations: int | None = None
    """Give up if the residual does not halve within this many iterations."""
    slow_ratio: float = np.inf
    """Give up if a `WINDOW` of sweeps of one policy leaves more than this fraction of the change."""


def modified_policy_iteration(iterate: Iterate, limits: Limits, *, extrapolate: bool = False) -> bool:
    """Alternate policy improvement and partial evaluation, and say whether that converged within the limits."""
    residuals: list[float] = []
    while len(residuals) < limits.max_iterations:
        iterate.improve_policy()
        if iterate.has_converged():
            return True
        iterate.accept_backup()
        residuals.append(iterate.residual)
        if _has_stalled(residuals, limits.halving_iterations):
            return False
        target = _evaluation_target(iterate, is_first=len(residuals) == 1)
        if not _evaluate_partially(iterate, target, limits, extrapolate):
            return False
    return False


def _evaluate_partially(iterate: Iterate, target: float, limits: Limits, extrapolate: bool) -> bool:
    """Run iterative policy evaluation (Sutton & Barto, section 4.1) down to a change of `target`.

    Returns False if it is too slow to be worth going on.
    """
    extrapolation = Extrapolation(iterate.table.n_states)
    changes = []
    for _ in range(limits.max_sweeps):
        change = iterate.sweep_policy()
        if change <= target:
            break
        if extrapolate:
            change = extrapolation.after_sweep(iterate.values, change)
        changes.append(change)
        if len(changes) > WINDOW and change > limits.slow_ratio * changes[-1 - WINDOW]:
            extrapolation.undo(iterate.values)
            return False
    return True


def _evaluation_target(iterate: Iterate, is_first: bool) -> float:
    """Return the change at which to stop evaluating. The fewer actions have just switched, the smaller it is.

    Accuracy is wasted on a policy that is about to change, while a settled one should be evaluated to the end.
    """
    switched = 1.0 if is_first else iterate.change.switches / iterate.table.n_states
    return max(iterate.residual * min(0.6, switched**0.7), iterate.evaluation_goal)


def _has_stalled(residuals: list[float], iterations: int | None) -> bool:
    if iterations is None or len(residuals) <= iterations:
        return False
    return residuals[-1] > max(residuals[-1 - iterations :]) / 2
