"""Value iteration (Sutton & Barto, section 4.4)."""

from playout.dp.solvers.iterates import Iterate


def value_iteration(iterate: Iterate) -> None:
    """Repeat v(s) <- max over a of r(s, a) + discount * E[v(s')], until the change is small enough.

    The backup itself is `backups.optimality_sweep`. On a `RelativeIterate` this is relative value iteration.
    """
    while True:
        iterate.improve_policy()
        if iterate.has_converged():
            return
        iterate.accept_backup()
