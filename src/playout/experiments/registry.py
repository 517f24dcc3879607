"""The one list of methods, which `po.learn`, `po.compare`, `po.check` and the command line read.

To add a method, export its class from `playout` and give it a line in `METHODS`. Nothing heavy is imported here, so
that `--help` is quick and a method's code loads only when it is used.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import playout
from playout.errors import PlayoutError

if TYPE_CHECKING:
    from playout.problems.task import Task


class Fit(NamedTuple):
    """Whether a method can take a problem.

    Attributes
    ----------
    works : bool or None
        None if the check could not tell.
    note : str
        The reason, if it does not simply work.
    """

    works: bool | None
    note: str = ""


class Survey(NamedTuple):
    """What `po.check` has found out about a problem, from which each method's fit is judged."""

    task: Task
    is_continuous: bool
    may_never_end: bool
    """No episode was seen to end, and the objective sets no end either."""


ONLY_IF_EPISODES_END = Fit(None, "only for a policy whose episodes end")
_ONE_PLAYER = Fit(False, "it is for one player; use solve or MCTS")


def _unless_refused(prepare: Callable[[Task], Any], task: Task) -> Fit:
    """Whether a method's own preparation accepts the task."""
    try:
        prepare(task)
    except PlayoutError as refusal:
        return Fit(False, str(refusal).partition("\n")[0])
    return Fit(True)


def _tabular_fit(survey: Survey) -> Fit:
    if survey.task.is_game:
        return _ONE_PLAYER
    if survey.is_continuous:
        instead = "FittedPolicyIteration or DQN" if survey.task.can_set_state else "DQN"
        return Fit(False, f"the states are continuous; use {instead}")
    return Fit(True)


def _monte_carlo_fit(survey: Survey) -> Fit:
    fit = _tabular_fit(survey)
    if fit.works and survey.task.objective.average:
        return Fit(False, "an average has no returns that end; use QLearning")
    if fit.works and survey.may_never_end:
        return ONLY_IF_EPISODES_END
    return fit


def _dqn_fit(survey: Survey) -> Fit:
    from playout.networks.features import features_of

    return _ONE_PLAYER if survey.task.is_game else _unless_refused(features_of, survey.task)


def _fitted_fit(survey: Survey) -> Fit:
    if not survey.task.can_set_state:
        return Fit(False, "it needs a model, to try several actions from one state; use DQN")
    return _dqn_fit(survey)


def _search_fit(survey: Survey) -> Fit:
    if survey.task.can_set_state:
        return Fit(True)
    from playout.problems.gym.copies import copyable

    return _unless_refused(copyable, survey.task)


def _self_play_fit(survey: Survey) -> Fit:
    return Fit(True) if survey.task.can_set_state else Fit(False, "the states cannot be set; use DQN")


def _always(task: Task, is_solved: bool) -> bool:
    return True


def _never(task: Task, is_solved: bool) -> bool:
    return False


def _if_too_large_for_a_table(task: Task, is_solved: bool) -> bool:
    return not (is_solved or task.n_states)


def _if_search_pays(task: Task, is_solved: bool) -> bool:
    is_slow = task.is_python or task.objective.average
    return (task.is_game or not is_solved) and not is_slow


@dataclass(frozen=True)
class Registered:
    """One method or planner.

    Parameters
    ----------
    name
        What text and the command line call it.
    class_name
        Its public class.
    fit
        Whether it can take a problem. Without this rule, `po.check` makes a learner and reports any refusal.
    compared_by_default
        Given a task that it fits and whether the optimum is known: whether a comparison with no entries includes it.
    verbs
        The commands whose help offers it.
    is_planner
        Whether its class is a policy, made from the problem and options, rather than a `Method`.
    default_budget
        The options that limit a planner's work, with their values for text that gives none of them.
    """

    name: str
    class_name: str
    fit: Callable[[Survey], Fit] | None = None
    compared_by_default: Callable[[Task, bool], bool] = _never
    verbs: tuple[str, ...] = ("learn", "compare")
    is_planner: bool = False
    default_budget: dict[str, Any] = field(default_factory=dict)

    def load(self) -> Any:
        """Import and return its class."""
        return getattr(playout, self.class_name)

    def fit_for(self, survey: Survey) -> Fit:
        if self.fit is not None:
            return self.fit(survey)
        return _unless_refused(self.load() if self.is_planner else self._try_learner, survey.task)

    def _try_learner(self, task: Task) -> None:
        from playout.training.clock import Clock

        self.load()().learner(task, Clock(1, None), 0).close()


METHODS = [
    Registered("q-learning", "QLearning", _tabular_fit, _always),
    Registered("sarsa", "Sarsa", _tabular_fit, _always),
    Registered("monte-carlo", "MonteCarlo", _monte_carlo_fit, _always, verbs=("learn", "compare", "predict")),
    Registered("td", "TD", _tabular_fit, verbs=("predict",)),
    Registered("fitted-policy-iteration", "FittedPolicyIteration", _fitted_fit, _if_too_large_for_a_table),
    Registered("dqn", "DQN", _dqn_fit, _if_too_large_for_a_table),
    Registered("self-play", "SelfPlay", _self_play_fit),
    Registered(
        "mcts",
        "MCTS",
        _search_fit,
        _if_search_pays,
        verbs=("compare",),
        is_planner=True,
        default_budget={"simulations": 200, "seconds": None},
    ),
]


def find(name: str) -> Registered | None:
    """The method of this name, if there is one."""
    return next((method for method in METHODS if method.name == name), None)


def offered_to(verb: str) -> str:
    """The methods that a command offers, as a phrase for its help."""
    return ", ".join(method.name for method in METHODS if verb in method.verbs)
