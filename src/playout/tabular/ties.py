"""Breaking the tie, at discount 1, between an action that finishes and one that repeats a cycle for free."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from playout.runtime.jit import inlined
from playout.runtime.struct import Struct
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop

if TYPE_CHECKING:
    from playout.training.clock import Clock

_STATE = np.dtype([("last_episode", "i8"), ("last_run", "i8"), ("on_cycle", "?")], align=True)
_TOLL = 0.12  # For a step, as a multiple of the noise in an estimate.
_EARLY_TOLL = 10.0  # The same, early in the run.
_EPISODE_TOLL = 3.0  # The most for a whole episode, as a multiple of the noise in the mean return.
_LARGEST_EPISODE_TOLL = 0.06  # As a fraction of the return.
_EARLY_EPISODE_TOLL = 0.5  # The same, early in the run.
_NOISY_ERRORS = 0.05  # Errors of this size, relative to the values, call for the whole toll.
_LEAST_TOLL = 1e-9
_UNTRIED, _VARIES = 0, -1  # Otherwise an entry of `successors` is a state's number plus 1.


class TieBreaker(Struct):
    """A toll on zero-reward cycles, which ranks the actions and is no part of q.

    Both actions have the same q, so a greedy policy may never finish; and a cycle keeps any overestimate for ever,
    since its values are backed up from each other. So a step that pays nothing, into a state that an episode has
    reached twice in that way, is charged a small fraction, `rate`, of the value ahead. This picks the optimal policy
    that a discount near 1 would (Blackwell 1962).

    Actions are ranked by their estimates net of tolls. `tolls[state, action]` learns the tolls ahead,
    so the sum of the two is the q of the problem itself. Nothing is charged until a cycle is `found`.
    From then on, `successors` notes where each action leads, if it has always led there and paid nothing. A
    `run` is a series of such steps by the greedy policy. If one comes back to a state, the policy is `stuck` on an
    overestimate, and the higher `draining_rate` is charged.
    """

    tolls: np.ndarray
    found: bool
    recent_errors: float
    recent_values: float

    def __init__(self, n_actions: int, enabled: bool, bootstraps: bool) -> None:
        width = n_actions if enabled else 0
        super().__init__(
            tolls=np.zeros((0, width)),
            states=np.zeros((0, int(enabled)), _STATE),
            successors=np.zeros((0, width), np.int32),
            enabled=enabled,
            bootstraps=bootstraps,
            found=False,
            run=1,
            stuck=False,
            rate=0.0,
            draining_rate=0.0,
            recent_errors=0.0,
            recent_values=0.0,
        )

    def copy_tolls(self, source: TieBreaker) -> None:
        """Take up the cycles and the tolls that another run has found."""
        self.found = True
        self.tolls[:] = source.tolls
        self.successors[:] = source.successors
        self.states["on_cycle"] = source.states["on_cycle"]

    @inlined
    def watch(
        self, loop: EnvironmentLoop, state: np.uint64, action: np.uint64, reward: float, is_greedy: bool
    ) -> None:
        """Note where the step just taken has led, and whether it has closed a cycle."""
        if self.found:
            successor = loop.state + 1 if (reward == 0) & (loop.state != TERMINAL) else _VARIES
            known = self.successors[state, action]
            successor = successor if (known == _UNTRIED) | (known == successor) else _VARIES
            self.successors[state, action] = successor
            self.states[state, 0].last_run = self.run
            self.run += (successor == _VARIES) | (not is_greedy) | (loop.length == 0)
        if reward == 0 and loop.state != TERMINAL:
            reached = self.states[np.uint64(loop.state), 0]
            episode = loop.clock.episodes + 1
            if reached.last_episode == episode:
                reached.on_cycle = self.found = True
            reached.last_episode = episode if loop.length else 0
            self.stuck = self.bootstraps & (reached.last_run == self.run)

    @inlined
    def toll(self, reward: float, next_state: int, value_ahead: float) -> float:
        """The charge for a step."""
        if (
            self.found
            and reward == 0
            and next_state != TERMINAL
            and self.states[np.uint64(next_state), 0].on_cycle
        ):
            return (self.draining_rate if self.stuck else self.rate) * value_ahead
        return 0.0

    @inlined
    def tolls_ahead(self, state: np.uint64, action: int, value: float) -> float:
        """The tolls that an action's estimate, `value`, is net of.

        They count for no more than that value: where it is best to cycle for ever, both must drain to 0.
        """
        return min(max(self.tolls[state, np.uint64(action)], -abs(value)), abs(value))

    @inlined
    def learn(self, state: np.uint64, action: np.uint64, tolls: float, step_size: float) -> None:
        """Follow an update whose target was net of these tolls.

        The step is doubled so that early tolls are soon forgotten, or q would get back the overestimates they drained.
        """
        self.tolls[state, action] += min(2 * step_size, 1.0) * (tolls - self.tolls[state, action])

    @inlined
    def measure_noise(self, state: np.uint64, action: np.uint64, error: float, value: float) -> None:
        """Count an update's error, unless its step is a free and certain one, which adds no noise."""
        counts = self.successors[state, action] == _VARIES
        self.recent_errors += counts * abs(error)
        self.recent_values += counts * abs(value)

    @inlined
    def schedule(self, clock: Clock, states_met: int) -> None:
        """Set the toll just high enough to be seen through the noise in the estimates.

        Methods that bootstrap pay more early in the run, to drain what maximising over young estimates leaves in a
        cycle. Where there is no noise, that is over by halfway.
        """
        steps = clock.steps + 100 * states_met
        noise = math.sqrt(states_met / steps)
        longest_without_cycles = 2.0 * states_met
        episode_length = min((clock.steps + 1) / (clock.episodes + 1), longest_without_cycles)
        episode_toll = min(_EPISODE_TOLL / math.sqrt(clock.episodes + 1), _LARGEST_EPISODE_TOLL)
        noisiness = min(self.recent_errors / (_NOISY_ERRORS * self.recent_values + 1e-300), 1.0)
        self.rate = _LEAST_TOLL + noisiness * min(_TOLL * noise, episode_toll / episode_length)
        if self.bootstraps:
            self.draining_rate = min(_EARLY_TOLL * noise, _EARLY_EPISODE_TOLL / episode_length)
            self.rate += self.draining_rate * max(1 - (2 - noisiness) * clock.progress(), 0.0) ** 3
        kept = steps / (steps + 1000)  # So that "recent" means about the last twentieth of the steps so far.
        self.recent_errors = self.recent_errors * kept + 1e-300
        self.recent_values = self.recent_values * kept + 1e-300


def leave_cycles(choices: np.ndarray, q: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """The greedy `choices`, changed wherever they would cycle for certain in the hope of a reward.

    The value of a way out moves with each sample and that of a cycle lags it, so a run can stop while the cycle is
    ahead. The states that are caught get their values by value iteration from their ways out.
    """
    rows = np.arange(len(choices))
    values = q.max(axis=1)
    leads_to = np.maximum(successors - 1, -1)
    far_ahead = np.append(leads_to[rows, choices], -1)  # Row -1 stands for every way out.
    for _ in range(len(rows).bit_length()):
        far_ahead = far_ahead[far_ahead]
    caught = np.flatnonzero((far_ahead[:-1] >= 0) & (values > 0))

    choices = choices.copy()
    q = q[caught]
    leads_to = leads_to[caught]
    values[caught] = 0.0
    while True:
        backed_up = np.where(leads_to >= 0, (1 - _LEAST_TOLL) * values[leads_to], q)
        improved = backed_up.max(axis=1) > values[caught]
        if not improved.any():
            return choices
        values[caught[improved]] = backed_up[improved].max(axis=1)
        choices[caught[improved]] = backed_up[improved].argmax(axis=1)
