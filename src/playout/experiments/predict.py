"""`po.predict`: what a policy is worth, state by state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.experiments.learn import drive, make_clock
from playout.experiments.methods import as_method
from playout.loading import as_policy
from playout.parallel import run, stop_if_interrupted
from playout.problems.load import prepare
from playout.runtime.random import settle_seed
from playout.tabular.method import TabularMethod
from playout.util.options import whole

if TYPE_CHECKING:
    from playout.policies.prediction import Prediction
    from playout.tabular.prediction import Predictor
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
    marks = sorted({whole("after", mark) for mark in (after if isinstance(after, Iterable) else [after])})
    if method is None:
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
    if marks and marks[-1] > clock.max_episodes:
        raise PlayoutError(f"after asks for episode {marks[-1]:,}, and there are only {episodes:,}.")
    encoded_start = None if start is None else task.place(start)
    learner = method.predictor(task, clock, settle_seed(seed), as_policy(policy, task), encoded_start)
    options = task.settings() | {"method": method, **budget, "start": start, "seed": learner.seed}
    history = _history(learner, marks, options) if marks else {}
    drive(learner)
    return replace(learner.prediction(options), history=history)


def _history(learner: Predictor, marks: list[int], options: dict[str, Any]) -> dict[int, Prediction]:
    """Stop at each number of episodes. One thread serves them all, since starting one can outlast a short slice."""

    clock = learner.clock
    history = {}

    def work() -> None:
        last = clock.max_episodes
        for mark in marks:
            clock.max_episodes = mark
            drive(learner, stop_if_interrupted)
            if clock.episodes == mark:
                history[mark] = learner.prediction(options, frozen=True)
        clock.max_episodes = last

    run(work, here=learner.runs_here)
    return history
