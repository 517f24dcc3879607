"""The value of the start, with an error bound that covers the solver, rounding and the cut tails of draws."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from playout.dp.errors import MAKE_IT_FINITE
from playout.dp.solvers.bellman import ROUNDOFF, Optimum
from playout.errors import NotConvergedError, PlayoutError, UnboundedError
from playout.runtime.tape import TAIL

T = TypeVar("T")

_LONGER_TAILS = (
    1e-16,
    1e-24,
    1e-48,
    1e-96,
    1e-200,
)  # The probabilities to leave out of a draw, in the order tried.
TOLERANCE = 1e-6
LAST_DIGITS = 1e-9  # The fraction of the largest value that rounding may claim.


class Score(NamedTuple):
    """What simulation would show in the limit: the mean, and the fraction of episodes that are truncated."""

    mean: float
    error_bound: float
    truncated: float = 0.0
    tail_error: float = 0.0
    """What the cut tails of draws may add to `error_bound`."""


def score_of_start(
    start: np.ndarray, optimum: Optimum, tolerance: float, sign: np.ndarray | float = 1.0
) -> Score:
    """Return the value of the start, times `sign`, after checking that it is finite and accurate enough."""
    starts = np.flatnonzero(start)
    by_state = np.atleast_2d(optimum.values)[0] if optimum.gain is None else optimum.gain
    values = (sign * by_state)[starts]
    if np.isinf(values).any():
        raise UnboundedError(
            f"The total reward is unbounded: an episode may never end, and keep losing. {MAKE_IT_FINITE}"
        )
    terms = start[starts] * values
    bound = optimum.error_bound
    if len(starts) > 1:
        bound += 64 * ROUNDOFF * float(np.abs(terms).sum())
    # Floats cannot hold six decimals of a huge value; nine digits then do, unless more were asked for.
    if bound > tolerance and (tolerance < TOLERANCE or bound > LAST_DIGITS * _largest_value(optimum)):
        raise NotConvergedError(
            f"Rounding keeps the error bound at {bound:.1e}, above the tolerance of {tolerance:g}. "
            f"Pass tolerance={2 * bound:.0e}, or discount more."
        )
    return Score(float(terms.sum()) + 0.0, float(bound))


def _largest_value(optimum: Optimum) -> float:
    values = optimum.values if optimum.gain is None else optimum.gain
    return float(np.abs(values[np.isfinite(values)]).max())


def with_enough_tail(attempt: Callable[[float], tuple[T, Score]], tolerance: float) -> tuple[T, Score]:
    """Call `attempt(tail)` with ever longer tails of draws, until the rest of them fits within the tolerance.

    Returns the attempt's answer, and its score with the `tail_error` added to the error bound.
    """
    first_answer, score = attempt(TAIL)
    accepted = tolerance if score.error_bound <= tolerance else 2 * score.error_bound
    if score.error_bound + score.tail_error <= accepted:
        return first_answer, _with_tail_error(score)
    cause = ""
    change = 0.0
    for tail in _LONGER_TAILS:
        try:
            answer, later = attempt(tail)
        except PlayoutError as error:
            cause = f" With longer tails: {str(error).splitlines()[0]}"
            change = max(change, score.tail_error - 1e-9 * abs(score.mean))
            break
        if later.error_bound + later.tail_error <= accepted:
            return answer, _with_tail_error(later)
        change = max(abs(later.mean - score.mean), later.tail_error if tail == _LONGER_TAILS[-1] else 0.0)
        if later.error_bound > accepted:  # The far states' values are so large that rounding swamps the rest.
            break
    if change <= accepted:
        return first_answer, _with_tail_error(score)
    raise NotConvergedError(
        "Rewards or values grow so fast along the tail of a draw that its rarest outcomes decide the value, "
        f"which may be infinite.{cause}\nCap the draw, as in min(rng.geometric(p), 100)."
    )


def _with_tail_error(score: Score) -> Score:
    return score._replace(error_bound=score.error_bound + score.tail_error, tail_error=0.0)
