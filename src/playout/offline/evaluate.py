"""`po.evaluate_log`: off-policy evaluation of a new policy from a log of past decisions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.io.policy_file import state_columns
from playout.io.sheet import Sheet
from playout.loading import open_form
from playout.offline.diagnostics import Diagnostics, diagnose
from playout.offline.doubly_robust import doubly_robust
from playout.offline.fitted_q import fit_q, start_value
from playout.offline.importance_sampling import (
    Trajectories,
    WeightedReturns,
    ordinary,
    per_decision,
    weighted,
    weighted_returns,
)
from playout.offline.intervals import Interval, confidence_intervals
from playout.offline.ranges import Assumptions, Range, assume_bounds
from playout.offline.result import LogEstimate
from playout.offline.support import Support, support_of
from playout.offline.targets import target_probabilities
from playout.parallel import run_together
from playout.problems.log import Log, listed
from playout.problems.log_file import Names, read_log
from playout.problems.objective import Objective
from playout.stats.estimate import Estimate
from playout.stats.importance import LARGEST
from playout.util.options import real, span

if TYPE_CHECKING:
    from playout.typing import LogLike, PolicyLike

_ESTIMATED = (
    "The logging probabilities were estimated from how often each action was taken in each state. That assumes "
    "that the logged state is all that the decisions rested on, and that the logging policy never changed. If "
    "something unrecorded swayed both the decisions and the rewards, the answer can be wrong by any amount."
)


def evaluate_log(
    log: LogLike,
    policy: PolicyLike | None = None,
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
    cost: str | None = None,
    probability: str | None = None,
    next_state: Names = None,
    done: str | None = None,
) -> LogEstimate:
    """Estimate a new policy's return per episode from a log, and whether it beats the policy that made the log.

    This is off-policy evaluation. The confidence interval comes from empirical likelihood on per-decision
    importance weights (Karampatziakis, Langford and Mineiro 2020), and needs no simulator. The options from
    `episode` on name the log's columns. Without one, the column's usual names are looked for.

    Parameters
    ----------
    log : LogLike
        A CSV, TSV, Excel, Parquet or JSON Lines file, or a pandas or Polars frame, with a row for each decision.
    policy : PolicyLike, optional
        The new policy, in any form. Give either this or `target`.
    target : str, optional
        The column that holds the new policy's probability of each logged action.
    discount : float, default 1.0
        The discount for each row of an episode, from 0 to 1 (gamma).
    reward_range : (float, float), optional
        The lowest and the highest reward that a step can give. With neither range, the range of the log's rewards
        is assumed, and the verdict says so.
    return_range : (float, float), optional
        The lowest and the highest return of an episode. Where rewards come only at the end, it is far tighter.
    confidence : float, default 0.95
        The probability with which each interval is to hold the true value.
    estimate_probabilities : bool, default False
        Count the logging policy's probabilities from the log, whose states must be discrete. That assumes that the
        decisions rested on the logged state alone, and that the logging policy never changed.
    episode : str, optional
        The column that says which episode a row is of. With no sign of episodes, each row is one.
    step : str, optional
        The column that orders an episode's rows. By default they count in the order given.
    state : str or list of str, optional
        The column or columns of the state. It is not needed with `target`.
    action : str or list of str, optional
        The column or columns of the action. It is not needed with `target`.
    reward : str, optional
        The column of the rewards. More is better.
    cost : str, optional
        In place of `reward`, the column of the costs. Less is then better, and the ranges and results are of costs.
    probability : str, optional
        The column of the logging policy's probability of the action taken.
    next_state : str or list of str, optional
        The column or columns of the state that followed.
    done : str, optional
        The column that says whether the episode terminated with this row.

    Returns
    -------
    LogEstimate
        An `Estimate` of the new policy's return, with its `difference` from the logging policy's, a `verdict`, the
        classical `estimates`, and `diagnostics`.

    Raises
    ------
    PlayoutError
        If the log cannot be read, lacks a column or has a reward outside a stated range, if the policy does not fit
        the log's states and actions, or if not exactly one of `policy` and `target` is given.

    See Also
    --------
    improve_log : Learn a better policy from a log.
    evaluate : Score a policy in a simulator.

    Examples
    --------
    >>> import pandas as pd
    >>> import playout as po
    >>> log = pd.DataFrame({"state": "new", "action": ["call", "mail"] * 100, "probability": 0.5})
    >>> log["reward"] = (log.action == "call") * 1.0
    >>> result = po.evaluate_log(log, {"new": "call"}, reward_range=(0, 1))
    >>> result.verdict, result.logged, round(result.mean, 2)
    ('better', 0.5, 1.0)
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
    if estimate_probabilities:
        needs = ["reward", "state", "action"]
    elif policy is not None:
        needs = ["reward", "probability", "action"]
    else:
        needs = ["reward", "probability"]
    ignored = ["probability"] if estimate_probabilities else []
    columns = {
        "episode": episode,
        "step": step,
        "state": state,
        "action": action,
        "reward": reward,
        "cost": cost,
    }
    columns |= {"probability": probability, "next_state": next_state, "done": done, "target": target}
    policy = open_form(policy, listed(state))
    offered = state_columns(policy) if isinstance(policy, Sheet) else []
    rows = read_log(log, needs, ignored, offered, **columns)
    if estimate_probabilities:
        rows.require_discrete("Estimating the probabilities")
    probabilities = target_probabilities(policy, rows) if rows.target is None else rows.target
    return judge(rows, probabilities, **settings)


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
    trajectories = Trajectories(log.first, log.reward, target, behavior, discounts)
    support = support_of(log, target, behavior)
    episodes = weighted_returns(trajectories)

    def intervals() -> tuple[Assumptions, Interval, Interval]:
        assumed = assume_bounds(log, trajectories, episodes.returns, discount, reward_range, return_range)
        value, difference = confidence_intervals(
            trajectories, episodes.returns, assumed.bounds, support, confidence, is_estimated
        )
        return assumed, value, difference

    def checks_and_estimates() -> tuple[Diagnostics, dict[str, float]]:
        diagnostics = diagnose(log, trajectories, episodes, support)
        return diagnostics, _point_estimates(log, trajectories, episodes, support, discount)

    results: list[Any] = run_together([intervals, checks_and_estimates])
    assumed, value, difference = results[0]
    diagnostics, estimates = results[1]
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
    terms = Objective(minimize=log.minimize)
    if log.minimize:
        options |= {"cost": options.pop("reward"), "minimize": True}
    truncated = 0.0 if log.done is None else float(1 - log.done[log.first[1:] - 1].mean())
    shared: dict[str, Any] = {
        "confidence": confidence,
        "episodes": log.n_episodes,
        "steps": len(log.reward),
        "truncated": truncated,
        "options": options,
    }
    discounted = f", discount {discount:g}," if discount < 1 else ""
    return LogEstimate(
        **value._asdict(),
        **shared,
        title=f"{'Cost' if log.minimize else 'Return'} per episode{discounted} from {log.n_episodes:,} logged episodes",
        notes=[
            *diagnostics.messages,
            *_notes_on_assumptions(assumed.provisos, bool(reward_range or return_range)),
        ],
        logged=terms.convert(float(episodes.returns.mean())),
        difference=Estimate(**difference._asdict(), **shared, title="New policy less logging policy").signed(
            terms.sign
        ),
        verdict=_verdict(difference, assumed, diagnostics.probabilities_wrong),
        provisos=assumed.provisos,
        estimates={name: terms.convert(estimate) for name, estimate in estimates.items()},
        diagnostics=diagnostics,
        weights=episodes.weights,
    ).signed(terms.sign)


def _point_estimates(
    log: Log, trajectories: Trajectories, episodes: WeightedReturns, support: Support | None, discount: float
) -> dict[str, float]:
    """The classical estimates, by name. The last two need a table of the log's states."""
    estimates = {"ordinary": ordinary(episodes), "weighted": weighted(episodes)}
    estimates["per-decision"], estimates["weighted-per-decision"] = per_decision(trajectories)
    if support is not None:
        fit = fit_q(log, support, discount)
        if fit.is_complete:
            estimates["fitted-q"] = start_value(fit, log, support)
        estimates["doubly-robust"] = doubly_robust(trajectories, support.state, support.pairs.of_row, fit)
    return {
        name: float(np.clip(value, -LARGEST, LARGEST))
        for name, value in estimates.items()
        if not np.isnan(value)
    }


def _verdict(difference: Interval, assumed: Assumptions, probabilities_wrong: bool) -> str:
    if probabilities_wrong:
        return "no verdict: the logged probabilities are evidently wrong"
    if difference.low <= 0 <= difference.high:
        return "cannot tell"
    better = difference.low > 0
    verdict = "better" if better else "worse"
    provisos = assumed.provisos_of_verdict(better)
    return f"{verdict}, provided that {' and '.join(provisos)}" if provisos else verdict


def _notes_on_assumptions(provisos: list[str], has_range: bool) -> list[str]:
    notes = []
    if provisos:
        notes.append(f"The intervals hold provided that {' and '.join(provisos)}.")
    if not has_range:
        notes.append(
            "That range is the log's own. If worse or better can happen, state reward_range or return_range."
        )
    return notes
