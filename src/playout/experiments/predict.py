"""`po.predict`: what a policy is worth, state by state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.experiments.history import keep_history, read_marks
from playout.experiments.learn import drive, make_clock
from playout.experiments.methods import as_method
from playout.loading import as_policy
from playout.problems.load import prepare
from playout.runtime.random import settle_seed
from playout.tabular.method import TabularMethod
from playout.util.options import whole

if TYPE_CHECKING:
    from playout.policies.prediction import Prediction
    from playout.typing import MethodLike, PolicyLike, ProblemLike


def predict(
    problem: ProblemLike,
    policy: PolicyLike,
    method: MethodLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    after: Iterable[int] = (),
    keep_updates: int = 0,
    seed: int | None = None,
    **exact: Any,
) -> Prediction:
    """Find what a policy is worth in each state: policy evaluation, exact or from experience.

    The values are under the problem's objective, of which a time limit is no part.

    Parameters
    ----------
    problem : ProblemLike
        The problem.
    policy : PolicyLike
        The policy to evaluate.
    method : MethodLike, optional
        `po.MonteCarlo()` or `po.TD()`, to estimate the values from experience. Without one they are exact.
    episodes, steps : int, optional
        The method's budget, whichever runs out first.
    start : optional
        The state in which every episode begins.
    after : iterable of int, optional
        For each of these numbers of episodes, the result's `history` has the prediction as it stood then.
    keep_updates : int, default 0
        How many of the method's first updates to keep, in the result's `updates`.
    seed : int, optional
        Fixes the method's result.
    **exact
        `tolerance` and `max_states`, as in `po.solve`, for an exact prediction.

    Returns
    -------
    Prediction
        The values, with their errors.

    Raises
    ------
    PlayoutError
        If the method does not predict, or an option does not go with it.
    ModelError
        If the problem or the policy has a fault.
    NotEnumerableError, TooLargeError
        If there is no method and the problem's table cannot be built.

    Examples
    --------
    >>> import playout as po
    >>> prediction = po.predict("gambler", lambda capital: min(capital, 100 - capital))
    >>> round(float(prediction.values[50]), 3)
    0.4
    """
    marks = read_marks(after)
    keep_updates = whole("keep_updates", keep_updates, 0)
    if method is None:
        if keep_updates:
            raise PlayoutError(
                "An exact prediction makes no updates to keep. Add po.MonteCarlo() or po.TD()."
            )
        if episodes is not None or steps is not None or marks:
            raise PlayoutError(
                "episodes and steps are for a method that samples: add po.MonteCarlo() or po.TD() (--method). "
                "Without them, the prediction is exact."
            )
        from playout.dp.evaluation import predict_exactly

        prediction = predict_exactly(problem, policy, start=start, **exact)
        prediction.options = {**prediction.options, "start": start}
        return prediction

    method = as_method(method)
    task = prepare(problem)
    if not isinstance(method, TabularMethod):
        raise PlayoutError(f"{method.name} does not predict. Use po.MonteCarlo() or po.TD().")
    for name in exact:
        raise PlayoutError(f"A prediction by {method.name} takes no {name}.")
    if marks and episodes is None and steps is None:
        episodes = marks[-1]
    clock, budget = make_clock(method, task, episodes, steps)
    encoded_start = None if start is None else task.place(start)
    learner = method.predictor(task, clock, settle_seed(seed), as_policy(policy, task), encoded_start)
    options = task.settings() | {"method": method, **budget, "start": start, "seed": learner.seed}
    if keep_updates:
        learner.keep_updates(keep_updates)
    look = partial(learner.prediction, options, frozen=True)
    history = keep_history(clock, marks, partial(drive, learner), look, learner.runs_here)
    drive(learner)
    return replace(learner.prediction(options), history=history, updates=learner.updates())
