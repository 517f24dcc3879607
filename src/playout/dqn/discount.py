"""Choosing a discount for a problem that has none, from how far off its rewards are."""

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct

FIRST_DISCOUNT = 0.99
_SHORTEST, _LONGEST = 100, 10_000  # Bounds on the effective horizon, 1 / (1 - discount).
_DELAYS_PER_HORIZON = 20  # So a reward at the typical delay loses a twentieth of its worth.
_RISES_FROM, _RISES_UNTIL = 0.1, 0.4  # Fractions of the run. A short horizon learns the first things faster.
_DECAY = 0.95  # The weight that the sums keep each time that they are read.


class RewardDelay(Struct):
    """Sums over recent experience, for two measures of delay.

    In episodes that terminate, it is the mean step at which their rewards come, weighted by size. Otherwise it is
    the spacing of the changes in reward, E[change^2] / E[|change|]^2, which is n for a change every n steps.
    """

    steps: float
    changes: float
    squared_changes: float
    terminated_steps: float
    terminated_delays: float
    last_reward: float
    has_reward: bool

    def __init__(self) -> None:
        super().__init__(
            steps=0.0,
            changes=0.0,
            squared_changes=0.0,
            terminated_steps=0.0,
            terminated_delays=0.0,  # Each episode's delay, once for each of its steps.
            last_reward=0.0,
            has_reward=False,
            mass=0.0,  # The sum of |reward| in this episode.
            moment=0.0,  # The sum of step * |reward| in this episode.
        )

    @inlined
    def add(self, step: int, reward: float, terminated: bool) -> None:
        """Count the reward of an episode's `step`, from 1."""
        if step == 1:
            self.mass = 0.0
            self.moment = 0.0
        self.mass += abs(reward)
        self.moment += step * abs(reward)
        if terminated and self.mass:
            self.terminated_steps += step
            self.terminated_delays += step * self.moment / self.mass
        if reward or not terminated:  # A last step that pays nothing is no change.
            change = abs(reward - self.last_reward) if self.has_reward else 0.0
            self.steps += 1
            self.changes += change
            self.squared_changes += change * change
            self.last_reward = reward
            self.has_reward = True

    def typical(self) -> float:
        """The larger measure. It is 0 if all steps pay alike, as any discount then ranks episodes as totals do."""
        if not self.changes:
            return 0.0
        spacing = self.squared_changes / self.changes * self.steps / self.changes
        return max(spacing, self.terminated_delays / (self.terminated_steps or 1))

    def next_discount(self, progress: float) -> float:
        """The discount for the run's next part, to two digits of 1 - discount. Older experience then counts less."""
        wanted = min(max(_SHORTEST, _DELAYS_PER_HORIZON * self.typical()), _LONGEST)
        rise = min(max((progress - _RISES_FROM) / (_RISES_UNTIL - _RISES_FROM), 0), 1)
        horizon = _SHORTEST * (wanted / _SHORTEST) ** rise
        self.steps *= _DECAY
        self.changes *= _DECAY
        self.squared_changes *= _DECAY
        self.terminated_steps *= _DECAY
        self.terminated_delays *= _DECAY
        return round(1 - float(f"{1 / horizon:.2g}"), 6)
