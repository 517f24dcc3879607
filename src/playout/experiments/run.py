"""What `po.learn` returns."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import playout as po
from playout.results import Result, Summary

if TYPE_CHECKING:
    import pandas as pd

    from playout.policies.policy import Policy
    from playout.stats.estimate import Estimate
    from playout.training.learner import Learner


class Run(Result):
    """A finished run of a learning method. Pickling it keeps the results, the score included, and not the `learner`."""

    exported = "score", "steps", "episodes", "resumed_at", "seed", "seconds"

    def __init__(self, learner: Learner, options: dict[str, Any], resumed_at: int, seconds: float) -> None:
        self.learner, self.options, self.method, self.seed = learner, options, learner.method, learner.seed
        self.steps: int = learner.clock.steps
        self.episodes: int = learner.clock.episodes
        self.resumed_at = resumed_at
        """The step that a checkpoint had reached, or 0 for a fresh run."""
        self.seconds = seconds
        """The time that this call spent learning."""

    @cached_property
    def policy(self) -> Policy:
        """The learned policy, which does not explore."""
        return self.learner.policy()

    @cached_property
    def behavior(self) -> Policy:
        """The exploring policy, as it was at the end."""
        return self.learner.behavior()

    @cached_property
    def q(self) -> Any:
        """`q[state, action]`."""
        return self.learner.q()

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The exploring policy's `return` and `length`, by `step` and `episode`.

        A row is one episode, or in a run of more than 10,000 the mean of several.
        """
        import pandas as pd

        return pd.DataFrame(self.learner.curve.columns(self.learner.task.objective.average), copy=False)

    @cached_property
    def score(self) -> Estimate:
        """The policy's value in the problem's own objective, from fresh episodes.

        A half-trained policy often walks in circles. So where nothing else would stop an episode, it is cut long
        after those of the run ended, and counts as `truncated`.
        """
        problem = task = self.learner.task
        objective = task.objective
        if objective.discount == 1 and not (objective.step_limit or objective.average):
            longest = self.learner.curve.columns(False)["length"].max(initial=0)
            limit = max(10_000 if task.is_python else 1_000_000, 2 * int(longest))
            problem = po.problem(task.problem, time_limit=limit)
        return po.evaluate(problem, self.policy, seed=self.seed ^ 0x5C0BE)

    def to_frame(self) -> pd.DataFrame:
        """The learning curve."""
        return self.curve

    def summary(self) -> Summary:
        return self._summary

    def __getstate__(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in ("policy", "q", "curve", "score", "_summary")}
        state = vars(self) | results | {"behavior": self.behavior}
        if state.pop("learner", None):
            state["behavior"] = self.behavior.portable()
        return state

    @cached_property
    def _summary(self) -> Summary:
        task, score = self.learner.task, self.score
        facts = {
            "objective": str(task.objective),
            "score": f"{score.mean:.6g}  (95% interval {score.low:.6g} to {score.high:.6g}, on fresh episodes)",
        }
        if (recent := self.learner.curve.recent(task.objective.average)) is not None:
            facts["while exploring"] = f"{recent:.6g} at the end"
        facts["experience"] = f"{self.steps:,} steps, {self.episodes:,} episodes, {self.seconds:.3g} s"
        if self.resumed_at:
            facts["resumed at"] = f"step {self.resumed_at:,}"
        facts |= self.learner.facts() | {"seed": str(self.seed)}
        cut = f"{score.truncated:.1%} of the scored episodes were cut short."
        return Summary(
            f"{task.name}, learned by {self.method.name}", facts, notes=[cut] * (score.truncated > 0)
        )
