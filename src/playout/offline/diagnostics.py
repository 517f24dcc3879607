"""How far a log can be trusted to speak for a new policy, in numbers and in words."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from playout.io.policy_file import ROUNDING
from playout.offline.importance_sampling import Trajectories, WeightedReturns
from playout.offline.support import Support
from playout.problems.log import Log
from playout.results import plain
from playout.runtime.jit import compiler
from playout.stats.empirical_likelihood import EmpiricalLikelihood

# The values of the mean-weight test's z that earn a warning, and that rule out chance.
SUSPICIOUS = 2.0
EVIDENT = 3.5

_MAX_LISTED_STATES = 1000
_LEAST = 1e-100


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnostics:
    """How far a log can be trusted to speak for a new policy. It prints as its messages.

    Attributes
    ----------
    effective_sample_size : float
        How many equally weighted episodes the log is worth.
    largest_weight : float
        The largest of the episodes' importance weights.
    mean_weight : float
        The mean of those weights. Its expected value is 1.
    mean_ratio : float
        The mean of the single steps' ratios. Its expected value is 1 too, and it varies far less.
    z : float
        The mean-weight test: how many standard errors `mean_ratio` is above 1.
    unsupported : dict
        The states in which the new policy takes actions that the log never tries, with its probability of doing so.
    probabilities_wrong : bool
        Whether the log contradicts its own probabilities beyond doubt.
    messages : list of str
        The findings in words.
    """

    effective_sample_size: float
    largest_weight: float
    mean_weight: float
    mean_ratio: float
    z: float
    unsupported: dict[Any, float]
    probabilities_wrong: bool
    messages: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The attributes as plain JSON values."""
        return {field.name: plain(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def __repr__(self) -> str:
        return "\n".join(self.messages)


def diagnose(
    log: Log, trajectories: Trajectories, episodes: WeightedReturns, support: Support | None
) -> Diagnostics:
    """Check the importance weights, the log's coverage of the target policy, and the logged probabilities."""
    target, behavior = trajectories.target, trajectories.behavior
    weights, normalized = episodes.weights, episodes.normalized_weights
    effective = float(1 / np.square(normalized).sum()) if normalized.any() else 0.0
    largest = float(weights.max())
    mean_weight = float((weights / len(weights)).sum())
    mean_ratio, z = _mean_weight_test(target, behavior)
    messages = [
        f"The effective sample size is {effective:,.0f} of {log.n_episodes:,} episodes. The largest weight is "
        f"{largest:.3g}, or {100 * normalized.max():.3g}% of all weight."
    ]
    if not effective:
        messages.append("The new policy would not have played any logged episode to its end.")
    elif effective < min(30, log.n_episodes / 2):
        messages.append("So few episodes resemble the new policy's that only the interval can be trusted.")

    unsupported = _unsupported(log, support)
    fault = None if log.probability is None else _contradiction(log, support, target)
    test = f"the steps' weights average {mean_ratio:#.4g} where 1 is expected (z = {z:.1f})"
    # Probabilities rounded to three digits fail the test in a large enough log, and do no harm.
    if abs(z) < SUSPICIOUS or abs(mean_ratio - 1) < 0.002:
        messages.append(f"The mean-weight test passes: {test}.")
    elif z > EVIDENT and log.probability is not None:
        fault = fault or (
            f"{test}, so they are too small, or the new policy's are too large, or it was fitted to this very log"
        )
    elif z > 0:
        messages.append(f"The mean-weight test is doubtful: {test}. Check the logged probabilities.")
    else:
        messages.append(
            f"The mean-weight test fails: {test}. The new policy takes actions that the log seldom or never "
            "tries, or the logged probabilities are too large. The interval allows for the worst of those actions."
        )
    if unsupported:
        messages.append(_describe_unsupported(unsupported))
    if fault:
        messages.append(
            f"The logged probabilities are evidently wrong: {fault}. Trust none of these figures."
        )
    messages += _remarks(log)
    return Diagnostics(effective, largest, mean_weight, mean_ratio, z, unsupported, bool(fault), messages)


def _mean_weight_test(target: np.ndarray, behavior: np.ndarray) -> tuple[float, float]:
    """The steps' mean ratio, and its z: it is 1 if the log tries all that the target does."""
    excess, squares = _excess(target, behavior)
    z = excess / max(math.sqrt(squares), 1e-6)
    if z > SUSPICIOUS:  # The likelihood ratio allows for low ratios that are too rare to have been seen.
        z = math.sqrt(2 * max(EmpiricalLikelihood(target / np.maximum(behavior, _LEAST)).log_ratio, 0))
    return 1 + excess / len(target), z


@compiler(nogil=True, fastmath={"reassoc", "nnan", "nsz"})
def _excess(target: np.ndarray, behavior: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for row in range(len(target)):
        excess = target[row] / max(behavior[row], _LEAST) - 1
        total += excess
        squares += excess * excess
    return total, squares


def _unsupported(log: Log, support: Support | None) -> dict[Any, float]:
    """The states with untried actions, those where it matters most first."""
    if support is None or log.state is None or not (support.untried > ROUNDING).any():
        return {}
    seen = support.visits()
    mass = np.bincount(support.origin, np.where(support.untried > ROUNDING, support.untried, 0) * seen)
    visits = np.bincount(support.origin, seen)
    worst = np.argsort(-mass, kind="stable")[: min(np.count_nonzero(mass), _MAX_LISTED_STATES)]
    return {log.states[state]: float(mass[state] / visits[state]) for state in worst}


def _describe_unsupported(unsupported: dict[Any, float]) -> str:
    count = f"{len(unsupported):,}"
    if len(unsupported) == _MAX_LISTED_STATES:
        count += " or more"
    noun = "state" if len(unsupported) == 1 else "states"
    shown = [f"{state!r} ({probability:.0%})" for state, probability in list(unsupported.items())[:5]]
    if len(unsupported) > len(shown):
        shown.append("...")
    return (
        f"In {count} {noun} the new policy takes actions that the log never tries there: {', '.join(shown)}."
    )


def _contradiction(log: Log, support: Support | None, target: np.ndarray) -> str | None:
    """How the logged probabilities disagree with the logged actions, if they do beyond doubt."""
    assert log.probability is not None and log.names["probability"]
    if log.probability.min() == 1 and ((target > 0) & (target < 1)).any() and support is None:
        return "they are all 1, as if no decision could have gone another way"
    if support is None or support.behavior is None or log.state is None or log.action is None:
        return None
    pairs = support.pairs
    stated = np.clip(support.behavior, _LEAST, 1 - 1e-12)
    total = np.bincount(pairs.state, stated)[pairs.state]
    visits = support.visits()[pairs.state]
    # Chernoff's bound on each pair's count. One visit is set aside, since only pairs with one are looked at.
    seen = pairs.visits / visits
    seen = np.clip(np.where(seen > stated, np.maximum(seen - 1 / visits, stated), seen), 1e-12, 1 - 1e-12)
    surprise = visits * (seen * np.log(seen / stated) + (1 - seen) * np.log((1 - seen) / (1 - stated)))
    surprise[np.abs(seen - stated) <= np.minimum(ROUNDING, stated / 2)] = 0
    surprise[total > 1 + 4 * ROUNDING + ROUNDING / 10 * np.bincount(pairs.state)[pairs.state]] = np.inf
    pair = int(surprise.argmax())
    if surprise[pair] < math.log(1e4 * len(stated)):
        return None
    row = int((pairs.of_row == pair).argmax())
    state, action = log.states[log.state[row]], log.actions[log.action[row]]
    found = (
        f"those of the actions taken in state {state!r} add up to {total[pair]:.3g}"
        if surprise[pair] == np.inf
        else f"action {action!r} has probability {stated[pair]:.3g} in state {state!r}, but was taken "
        f"{pairs.visits[pair]:,} times in {visits[pair]:,.0f}"
    )
    return f"{found} (unless the decisions also rested on something that is not in the state)"


def _remarks(log: Log) -> list[str]:
    """What the reader should know about how the log was taken."""
    remarks = []
    if log.split_by:
        remarks.append(f"The rows were split into episodes by {' and '.join(map(repr, log.split_by))}.")
    if log.done is not None and (truncated := ~log.done[log.first[1:] - 1]).any():
        remarks.append(
            f"{truncated.mean():.1%} of the episodes were truncated; their returns count as far as they go."
        )
    if log.longest > 1 and not log.names["step"]:
        remarks.append(
            "Each episode's rows count in the order given. To sort them, name a column with step=."
        )
    return remarks
