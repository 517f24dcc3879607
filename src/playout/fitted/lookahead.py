"""The one-step look-ahead: what several actions are worth in one state, on the same draws."""

import numpy as np

from playout.fitted.strata import Draws, numbers_between
from playout.networks.actor_critic import ActorCritic
from playout.networks.network import ONLINE
from playout.runtime.index import copy_words, same_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.struct import Struct


class Lookahead(Struct):
    """Tries actions from one `state` at one `step`, for as many outcomes as the agent's value network has rows.

    `numbers` is the most random numbers that a step has taken, and `has_ended` whether any has been `done`.
    """

    numbers: int

    def __init__(self, agent: ActorCritic, average: bool) -> None:
        rows = len(agent.value.outputs)
        super().__init__(
            agent=agent,
            average=average,
            state=agent.reading.sim.state.copy(),
            last_state=agent.reading.sim.state.copy(),
            step=0,
            numbers=0,
            has_ended=False,
            owners=np.zeros(rows, np.int64),  # For each row of the value network, whose outcome it is,
            weights=np.zeros(rows),  # and how much it counts.
        )

    @inlined
    def remember(self, step: int) -> None:
        """Look ahead from the state that the simulator is in."""
        copy_words(self.state, self.agent.reading.sim.state)
        self.step = step

    @inlined
    def go_back(self, position: int) -> None:
        """Put the simulator in the remembered state again, with its random stream at this position."""
        sim = self.agent.reading.sim
        sim.set_state(self.state)
        sim.step_number = self.step
        sim.rng.position = position

    @inlined
    def replay(self, action: int, position: int) -> tuple[float, bool]:
        """Go back, and take an action."""
        self.go_back(position)
        return self.agent.reading.sim.step(action)

    @kernel
    def fill_q(self, q: np.ndarray, actions: np.ndarray, draws: Draws) -> None:
        """Set `q[i]` to the mean over the draws of the reward of `actions[i]` plus the next state's value."""
        agent = self.agent
        sim, discount = agent.reading.sim, agent.units.discount
        next_step = self.step + 1
        rows = 0
        for i in range(len(actions)):
            q[i] = 0.0
            for k in range(len(draws.positions)):
                reward, done = self.replay(actions[i], draws.positions[k])
                if done and self.average:
                    sim.start()
                    done = False
                numbers = int(numbers_between(draws.positions[k], sim.rng.position))
                self.numbers = max(self.numbers, numbers)
                is_certain = numbers == 0 and k == 0
                weight = 1.0 if is_certain else draws.weights[k]
                q[i] += weight * reward
                if done:
                    self.has_ended = True
                elif next_step == agent.horizon:
                    sim.step_number = next_step
                    q[i] += weight * discount * sim.terminal_value()
                elif rows and self.owners[rows - 1] == i and same_words(sim.state, self.last_state):
                    self.weights[rows - 1] += weight * discount  # Neighbouring strata often have one outcome.
                else:
                    copy_words(self.last_state, sim.state)
                    agent.observe(agent.value, rows, next_step)
                    self.owners[rows] = i
                    self.weights[rows] = weight * discount
                    rows += 1
                if is_certain:
                    break

        outputs = agent.value.forward(ONLINE, rows)
        baseline = agent.baseline(next_step)
        for row in range(rows):
            q[self.owners[row]] += self.weights[row] * (agent.units.value * outputs[row, 0] + baseline)
