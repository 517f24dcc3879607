"""The steps of the episode under way, which Monte Carlo methods keep until its returns are known."""

from typing import Any

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct
from playout.tabular.environment_loop import EnvironmentLoop
from playout.tabular.q_table import QTable

_STEP = np.dtype(
    [
        ("state", "u4"),
        ("action", "u4"),
        ("reward", "f8"),
        ("target_probability", "f8"),
        ("behavior_probability", "f8"),
        ("counts_for_v", "?"),
        ("counts_for_q", "?"),
    ],
    align=True,
)
_STEPS_PER_STATE = 100  # An episode with more than this for each of its states is caught in a cycle.
_LEAD_PER_STATE = 32  # The longest directed lead, in steps for each state met.
_ORDINARY_STARTS = (
    0.25  # Under exploring starts, the fraction of ordinary episodes, which find the first states.
)


class Trajectory(Struct):
    """The first `length` of `steps` are those of episode `number`, which has met `n_states` states.

    With `first_visits`, a step counts for v or q only if its state or pair is new in the episode. A directed episode
    begins with a `lead` of so many directed actions, of which only the last is kept, as an exploring start.
    """

    number: int

    def __init__(self, *, first_visits: bool, exploring_starts: bool, truncates_cycles: bool) -> None:
        super().__init__(
            steps=np.zeros(64, _STEP),
            length=0,
            number=1,
            n_states=0,
            is_exploring_start=False,
            lead=0,
            first_visits=first_visits,
            exploring_starts=exploring_starts,
            truncates_cycles=truncates_cycles,
        )

    @inlined
    def observe(self, loop: EnvironmentLoop, table: QTable) -> np.uint64:
        """`table.observe`, but an episode may begin with an exploring start, in any state met so far."""
        if loop.length == 0:
            self.is_exploring_start = (
                self.exploring_starts and table.states_met > 0 and not table.rng.flip(_ORDINARY_STARTS)
            )
            if self.is_exploring_start:
                loop.begin_in(table.rng.below(loop.index.size))
                table.meet(loop)
                table.read_schedules(loop)
                return np.uint64(loop.state)
        return table.observe(loop)

    @inlined
    def draw_lead(self, loop: EnvironmentLoop, table: QTable) -> None:
        """Choose the lead's length, evenly on a log scale, since nothing says how deep the problem is."""
        self.lead = 0
        if table.directed.in_episode:
            longest = min(loop.limit, _LEAD_PER_STATE * table.states_met)
            self.lead = int((longest + 1.0) ** table.rng.unit())

    @inlined
    def take(
        self,
        loop: EnvironmentLoop,
        table: QTable,
        action: int,
        target_probability: float,
        behavior_probability: float,
    ) -> bool:
        """Take an action that has these probabilities, keep the step, and return whether the episode is over."""
        step = self.add(table, np.uint64(loop.state), action, target_probability, behavior_probability)
        if self.truncates_cycles:
            loop.truncate_at(self.lead + _STEPS_PER_STATE * (self.n_states + 1))
        if self.length == len(self.steps):
            loop.stop = 0  # The learner makes room.
        step.reward, is_over = table.take(loop, action)
        return is_over

    @inlined
    def add(
        self,
        table: QTable,
        state: np.uint64,
        action: int,
        target_probability: float,
        behavior_probability: float,
    ) -> Any:
        """Keep a step, and return it for its reward to be filled in."""
        step = self.steps[np.uint64(self.length)]
        step.state = state
        step.action = action
        step.target_probability = target_probability
        step.behavior_probability = behavior_probability

        q = table.q[state, np.uint64(action)]
        step.counts_for_q = q.last_episode != self.number or not self.first_visits
        q.last_episode = self.number
        step.counts_for_v = False
        if (
            self.length or not self.is_exploring_start
        ):  # A random first action says nothing of the policy's own.
            v = table.states[state]
            step.counts_for_v = v.last_episode != self.number or not self.first_visits
            self.n_states += v.last_episode != self.number
            v.last_episode = self.number
        self.length += 1
        return step

    @inlined
    def clear(self) -> None:
        self.length = 0
        self.n_states = 0
        self.number += 1
