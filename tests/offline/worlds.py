"""Small worlds for the coverage study: each makes logs, and knows any policy's exact value."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np


@dataclass
class World:
    """The last state ends an episode. A step pays `reward`, plus `prize` with probability `chance`."""

    name: str
    transitions: np.ndarray  # (S + 1, A, S + 1)
    reward: np.ndarray  # (S + 1, A, S + 1)
    chance: np.ndarray  # (S + 1, A)
    prize: float
    start: np.ndarray
    behavior: np.ndarray
    horizon: int
    options: dict = field(default_factory=dict)  # For evaluate_log: a true range, and any discount.

    def values(self, policy=None):
        """Exact action values at the first step, by backward induction; optimal ones without a policy."""
        mean = (self.transitions * self.reward).sum(2) + self.prize * self.chance
        mean[-1], v = 0, np.zeros(len(mean))
        for _ in range(self.horizon):
            q = mean + self.options.get("discount", 1) * (self.transitions.reshape(-1, len(v)) @ v).reshape(
                mean.shape
            )
            v, before = q.max(1) if policy is None else (q * policy).sum(1), v
            if np.abs(v - before).max() < 1e-12:
                break
        return q

    def value(self, policy):
        return self.start @ (self.values(policy) * policy).sum(1)

    def toward_best(self, share):
        """The logging policy, with this share of its decisions replaced by the best action, if one is."""
        return (1 - share) * self.behavior + share * self._best

    @cached_property
    def _best(self):
        q = self.values()
        return np.where(np.ptp(q, axis=1, keepdims=True) > 0, np.eye(q.shape[1])[q.argmax(1)], self.behavior)

    @cached_property
    def _samplers(self):
        return [_sampler(table) for table in (self.start, self.behavior, self.transitions)]

    def log(self, episodes, rng):
        first, act, move = self._samplers
        episode, state, rows = np.arange(episodes), first(np.zeros(episodes, int), rng), []
        for step in range(self.horizon):
            action = act(state, rng)
            after = move(state * self.behavior.shape[1] + action, rng)
            reward = self.reward[state, action, after] + self.prize * (
                rng.random(len(state)) < self.chance[state, action]
            )
            rows.append(
                (episode, np.full(len(state), step), state, action, reward, self.behavior[state, action])
            )
            episode, state = episode[after < len(self.start) - 1], after[after < len(self.start) - 1]
            if not len(state):
                break
        columns = [np.concatenate(column) for column in zip(*rows)]
        order = np.argsort(columns[0], kind="stable")
        names = "episode", "step", "state", "action", "reward", "probability"
        return {name: column[order] for name, column in zip(names, columns)}


def _sampler(table):
    """A function that draws a column from each of the given rows of probabilities."""
    table = table.reshape(-1, table.shape[-1])
    row, column = np.nonzero(table)
    edges = row + np.minimum(table.cumsum(1) / table.sum(1, keepdims=True).clip(1e-300), 1)[row, column]
    return lambda rows, rng: column[np.searchsorted(edges, rows + rng.random(len(rows)), "right")]


def random_world(
    name, horizon, *, states=6, actions=3, ending=0.0, chance=1.0, prize=1.0, cost=0.0, seed=0, **options
):
    rng = np.random.default_rng(seed)
    shape = states + 1, actions
    stop = ending * rng.uniform(0.5, 1.5, (*shape, 1))
    transitions = np.concatenate([(1 - stop) * rng.dirichlet(np.full(states, 0.5), shape), stop], 2)
    transitions[-1] = np.eye(states + 1)[-1]
    behavior = 0.7 * rng.dirichlet(np.ones(actions), states + 1) + 0.3 / actions
    start, reward = np.r_[np.full(states, 1 / states), 0], np.full(transitions.shape, -cost)
    options = {"reward_range": (min(prize, 0) - cost, max(prize, 0) - cost), **options}
    return World(
        name, transitions, reward, chance * rng.random(shape), prize, start, behavior, horizon, options
    )


def with_disaster(world, name):
    """Ordinary rewards from 0 to 1, and a loss of 100 about once in 1,000 steps, most often where they are best."""
    reward = np.broadcast_to(world.chance[..., None], world.reward.shape)
    options = {"reward_range": (-100, 1)}
    return replace(world, name=name, reward=reward, chance=0.002 * world.chance, prize=-100, options=options)


def with_rare_action(world, name, probability):
    """The best action, which always pays, is almost never logged."""
    chance, behavior = world.chance * 0.5, world.behavior.copy()
    chance[:, 0], behavior[:, 0] = 1, 0
    behavior *= (1 - probability) / behavior.sum(1, keepdims=True)
    behavior[:, 0] = probability
    return replace(world, name=name, chance=chance, behavior=behavior)


def with_survival(world, name):
    """The best action never ends an episode, so a better policy's episodes outlast any in the log."""
    transitions = world.transitions.copy()
    transitions[:-1, 0, -1] = 0
    transitions /= transitions.sum(2, keepdims=True)
    return replace(world, name=name, transitions=transitions, chance=0.5 + 0.5 * world.chance)


def late_ending(name, delay, fatal, *, streak=1, spared=0.0):
    """Action 0, logged with the chance `fatal`, ends an episode `delay` steps after `streak` in a row of it.

    So an episode's last steps do not show that a better policy lives longer. A share `spared` of the episodes
    instead end at random, whatever is done. A step pays 1 half the time.
    """
    size = streak + delay + 2
    transitions, start = np.stack([np.eye(size, k=1)] * 2, 1), np.zeros(size)
    transitions[:streak, 1] = np.eye(size)[0]
    transitions[-3] = transitions[-1] = np.eye(size)[-1]
    transitions[-2, :, -2:] = 0.7, 0.3
    start[[0, -2]] = 1 - spared, spared
    behavior, chance = np.tile([fatal, 1 - fatal], (size, 1)), np.full((size, 2), 0.5)
    options = {"reward_range": (0, 1), "discount": 0.99}
    return World(name, transitions, 0 * transitions, chance, 1.0, start, behavior, 3000, options)


def sepsis():
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024), logged by its clinicians' policy."""
    import gymnasium
    import icu_sepsis  # noqa: F401

    env = gymnasium.make("Sepsis/ICU-Sepsis-v2").unwrapped
    transitions, reward = (env.dynamics[name][:714, :, :] for name in ("tx_mat", "r_mat"))
    # Death and survival become the one end state, whose reward is the chance of having survived.
    ends = transitions[:, :, 713:].sum(2, keepdims=True)
    return _Sepsis(
        "ICU-Sepsis",
        np.concatenate([transitions[:, :, :713], ends], 2),
        np.concatenate(
            [reward[:, :, :713], (transitions * reward).sum(2, keepdims=True) / ends.clip(1e-300)], 2
        ),
        np.zeros((714, 25)),
        0.0,
        env.dynamics["d_0"][:714],
        np.r_[env.expert_policy[:713], np.full((1, 25), 0.04)],
        500,
        {"return_range": (0, 1)},
    )


class _Sepsis(World):
    def log(self, episodes, rng):
        log = super().log(episodes, rng)
        return log | {"reward": 1.0 * (rng.random(len(log["reward"])) < log["reward"])}


def worlds():
    """All but ICU-Sepsis, which takes seconds to load."""
    bandit = random_world("one step", 1, states=10, actions=5)
    return [
        bandit,
        random_world("rare rewards", 1, chance=0.01, seed=1),
        with_disaster(bandit, "rare disasters"),
        with_rare_action(bandit, "best action 1 in 1,000", 0.001),
        with_rare_action(bandit, "best action never", 0),
        random_world("5 steps", 5, seed=2),
        with_disaster(random_world("", 5, seed=3), "5 steps, rare disasters"),
        random_world("30 steps, discount 0.9", 30, discount=0.9, seed=4),
        random_world("ragged, with costs", 200, ending=0.25, prize=2.0, cost=1.0, seed=5),
        random_world("ragged, discount 0.95", 400, ending=0.1, discount=0.95, seed=6),
        with_survival(random_world("", 2000, ending=0.6, discount=0.99, seed=7), "survival, discount 0.99"),
        late_ending("fatal action acts late", 6, 0.8),
        late_ending("three fatal actions in a row", 2, 0.8, streak=3),
        late_ending("fatal to a fifth of episodes", 1, 0.2, spared=0.8),
    ]
