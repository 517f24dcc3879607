"""`po.evaluate_log`: judge a new policy from a log of past decisions."""

from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io.policy_file import state_columns
from playout.io.sheet import Sheet
from playout.loading import open_form
from playout.offline.diagnostics import diagnose
from playout.offline.doubly_robust import fitted_estimates
from playout.offline.importance_sampling import narrowings, weigh
from playout.offline.intervals import Interval, intervals, weight_limit
from playout.offline.ranges import Premise, Range, premise, stretch_of
from playout.offline.result import LogEstimate
from playout.offline.support import support_of
from playout.offline.targets import target_probabilities
from playout.parallel import run_together
from playout.problems.log import Log, listed
from playout.problems.log_file import Names, read_log
from playout.stats.estimate import Estimate
from playout.stats.importance import LARGEST
from playout.util.options import real, span

SAMPLING = "ordinary", "weighted", "per-decision", "weighted-per-decision"
_ESTIMATED = (
    "The logging probabilities were estimated from how often each action was taken in each state. That assumes "
    "that the logged state is all that the decisions rested on, and that the logging policy never changed. If "
    "something unrecorded swayed both the decisions and the rewards, the answer can be wrong by any amount."
)


def evaluate_log(
    log: Any,
    policy: Any = None,
    target: str | None = None,
    discount: float = 1.0,
    *,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    confidence: float = 0.95,
    estimate_probabilities: bool = False,
    episode: str | None = None,
    step: str | None = None,
    state: Names = None,
    action: Names = None,
    reward: str | None = None,
    probability: str | None = None,
    next_state: Names = None,
    done: str | None = None,
) -> LogEstimate:
    """Estimate a new policy's return per episode, and whether it beats the policy that made the log.

    `log` is a CSV, TSV, Excel, Parquet or JSON Lines file, or a pandas or Polars frame. Give the new `policy` in any
    form, or in `target` the column that holds its probability of each logged action.

    The interval rests on `reward_range` or `return_range`, each `(lowest, highest)`. Without one it takes the
    range of the log's rewards, and the verdict says so. `estimate_probabilities` counts the logging
    probabilities from the log, for discrete states. The options from `episode` on name columns; a state may
    span several.
    """
    if (policy is None) == (target is None):
        raise PlayoutError(
            "Give the new policy in one way: as policy=, or as target=, the column that holds its probability "
            "of each logged action."
        )
    if target is not None and not isinstance(target, str):
        raise PlayoutError(
            f"target= is a column's name, not {type(target).__name__}. Pass a policy as policy=."
        )
    settings = checked_settings(discount, reward_range, return_range, confidence)
    needs = ["reward", *["probability"] * (not estimate_probabilities)]
    needs += ["state", "action"] if estimate_probabilities else ["action"] * (policy is not None)
    columns = {"episode": episode, "step": step, "state": state, "action": action, "reward": reward}
    columns |= {"probability": probability, "next_state": next_state, "done": done, "target": target}
    policy = open_form(policy, listed(state))
    offered = state_columns(policy) if isinstance(policy, Sheet) else []
    rows = read_log(log, needs, ["probability"] * estimate_probabilities, offered, **columns)
    if estimate_probabilities:
        rows.require_discrete("Estimating the probabilities")
    chances = target_probabilities(policy, rows) if rows.target is None else rows.target
    return judge(rows, chances, **settings)


def checked_settings(discount: Any, reward_range: Any, return_range: Any, confidence: Any) -> dict[str, Any]:
    """The keywords of `judge`."""
    return {
        "discount": real("discount", discount, 0, 1),
        "reward_range": span("reward_range", reward_range),
        "return_range": span("return_range", return_range),
        "confidence": real("confidence", confidence, 0, 1, strict=True),
    }


def judge(
    log: Log,
    target: np.ndarray,
    *,
    discount: float,
    reward_range: Range | None,
    return_range: Range | None,
    confidence: float,
) -> LogEstimate:
    """The answer for a policy that gives each row's action the probability `target`."""
    is_estimated = log.probability is None
    behavior = log.behavior()
    discounts = np.arange(log.longest, dtype=float)
    np.power(discount, discounts, out=discounts)
    steps = log.first, log.reward, target, behavior, discounts
    support = support_of(log, target, behavior)

    def sample() -> tuple[Any, ...]:
        returns, weights, shares, sampled = weigh(*steps)
        diagnostics = diagnose(log, target, behavior, weights, shares, support)
        stretch = stretch_of(log, target, behavior)
        assumed = premise(log, returns, discounts, discount, reward_range, return_range, stretch)
        bounds = assumed.bounds
        heaviest = weight_limit(None if is_estimated else support, bounds)
        value, difference = intervals(
            *narrowings(*steps, bounds), returns, bounds, heaviest, confidence, is_estimated
        )
        return returns, weights, dict(zip(SAMPLING, sampled)), diagnostics, assumed, value, difference

    def fit() -> Any:
        return {} if support is None else fitted_estimates(log, support, target, behavior, discounts)

    (returns, weights, sampled, diagnostics, assumed, value, difference), fitted = run_together([sample, fit])
    estimates = {
        name: float(np.clip(value, -LARGEST, LARGEST))
        for name, value in (sampled | fitted).items()
        if not np.isnan(value)
    }
    diagnostics.messages.extend(assumed.remarks)
    if is_estimated:
        assumed.provisos.append("the logged state is all that the decisions rested on")
        diagnostics.messages.append(_ESTIMATED)

    options = {
        "log": log.sheet.title,
        "discount": discount,
        "reward_range": reward_range,
        "return_range": return_range,
        "estimate_probabilities": is_estimated,
        **{role: name for role, name in log.names.items() if name is not None},
    }
    truncated = 0.0 if log.done is None else float(1 - log.done[log.first[1:] - 1].mean())
    shared: dict[str, Any] = {
        "confidence": confidence,
        "episodes": log.n_episodes,
        "steps": len(log.reward),
        "truncated": truncated,
        "options": options,
    }
    discounted = f", discount {discount:g}," * (discount < 1)
    return LogEstimate(
        **value._asdict(),
        **shared,
        title=f"Return per episode{discounted} from {log.n_episodes:,} logged episodes",
        notes=[*diagnostics.messages, *_assumed(assumed.provisos, bool(reward_range or return_range))],
        logged=float(returns.mean()),
        difference=Estimate(**difference._asdict(), **shared, title="New policy less logging policy"),
        verdict=_verdict(difference, assumed, diagnostics.probabilities_wrong),
        provisos=assumed.provisos,
        estimates=estimates,
        diagnostics=diagnostics,
        weights=weights,
    )


def _verdict(difference: Interval, assumed: Premise, probabilities_wrong: bool) -> str:
    if probabilities_wrong:
        return "no verdict: the logged probabilities are evidently wrong"
    if difference.low <= 0 <= difference.high:
        return "cannot tell"
    better = difference.low > 0
    provisos = " and ".join(assumed.behind(better))
    return ("better" if better else "worse") + f", provided that {provisos}" * bool(provisos)


def _assumed(provisos: list[str], has_range: bool) -> list[str]:
    notes = [f"The intervals hold provided that {' and '.join(provisos)}."] * bool(provisos)
    advice = "That range is the log's own. If worse or better can happen, state reward_range or return_range."
    return notes if has_range else [*notes, advice]
