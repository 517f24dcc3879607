"""How far simulations must look in a problem that need not end, found from a few long walks.

The objective alone does not tell: rewards may grow faster than they are discounted, and under the average objective
a payoff may lie any number of steps off.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from playout.mcts.searcher import Searcher, advance
from playout.mcts.settings import AVERAGE_STEPS, LONGEST_STEPS, NEGLIGIBLE, Limits
from playout.parallel import run
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import MODEL

if TYPE_CHECKING:
    from playout.mcts.root_parallel import BoundSettings

Walks = Callable[[int, int], np.ndarray]
"""Given a number of steps and a side of the fork, a row of rewards for each walk."""

_WALKS, _PYTHON_WALKS = 32, 4
_PAIRED_STEPS, _PYTHON_PAIRED_STEPS = 2048, 512
_FURTHER = 3  # Walks go this many times as far as the cut that they test.
_SLACK = 5  # The rest may be this many times NEGLIGIBLE before the cut moves, so that noise does not move it.
_SPARSE = 4  # Rewards whose changes are spaced more widely than this come in lumps.
_DELAYS_PER_LOOKAHEAD = 6
_NO_FORK, _FIRST_ACTION, _LAST_ACTION = range(3)


def measured_limits(recipe: BoundSettings, searcher: Searcher) -> Limits:
    """The recipe's limits, with the lookahead that the rollout policy's rewards call for."""
    is_slow = recipe.is_python or recipe.rollout.has_memory

    def walks(steps: int, side: int) -> np.ndarray:
        rewards = np.zeros((_PYTHON_WALKS if is_slow else _WALKS, steps))
        run(_walk, searcher, side, rewards, here=recipe.is_python)
        return rewards

    if searcher.average:
        return _for_average(recipe.limits, walks, _PYTHON_PAIRED_STEPS if is_slow else _PAIRED_STEPS)
    return _for_discount(recipe.limits, walks, searcher.discount, recipe.task.objective.horizon)


def _for_discount(limits: Limits, walks: Walks, discount: float, horizon: int | None) -> Limits:
    """Move the cut out until what follows it is a negligible part of the discounted rewards."""
    cut, longest = limits.lookahead, horizon or LONGEST_STEPS
    while cut < longest:
        steps = min(_FURTHER * cut, longest)
        sizes = abs(walks(steps, _NO_FORK)).sum(axis=0) * discount ** np.arange(steps)
        rest = np.append(sizes[::-1].cumsum()[::-1], 0.0)
        if rest[cut] <= _SLACK * NEGLIGIBLE * rest[0]:
            return limits._replace(lookahead=cut)
        cut = int(np.argmax(rest <= NEGLIGIBLE * rest[0]))
    return limits._replace(lookahead=longest, loss=float(horizon is None))


def _for_average(limits: Limits, walks: Walks, steps: int) -> Limits:
    """Look several times as far as a payoff lies, judging by pairs of walks that differ in one action."""
    first, last = walks(steps, _FIRST_ACTION), walks(steps, _LAST_ACTION)
    effects = _from_fork(last - first)
    lasts = _length(effects != 0)
    # Lumps that both walks of a pair share are luck, and no payoff.
    spacing = _spacing(first, last) if _spacing(effects) else 0.0
    # Nothing that comes after the pairs have merged can depend on the action.
    delay = min(max(spacing, _reversal(effects[::2]), _reversal(effects[1::2])), lasts.max())
    lookahead = min(max(AVERAGE_STEPS, math.ceil(_DELAYS_PER_LOOKAHEAD * delay)), LONGEST_STEPS)
    return limits._replace(lookahead=lookahead, loss=float(np.mean(lasts > lookahead)))


def _from_fork(effects: np.ndarray) -> np.ndarray:
    """The rows moved back, so that each begins where its walks may fork."""
    starts = [_fork_step(row) for row in range(len(effects))]
    steps = effects.shape[1] - max(starts)
    return np.array([row[start : start + steps] for row, start in zip(effects, starts)])


def _length(flags: np.ndarray) -> np.ndarray:
    """The number of steps up to the last flag, along the last axis."""
    return (flags * np.arange(1, flags.shape[-1] + 1)).max(axis=-1)


def _spacing(*rewards: np.ndarray) -> float:
    """About how many steps lie between lumps of reward; 0 if rewards are not lumpy."""
    changes = abs(np.diff(rewards))
    spacing = np.mean((changes / changes.mean()) ** 2) if changes.any() else 0.0
    return 2 * spacing if spacing > _SPARSE else 0.0  # A lump is two changes.


def _reversal(effects: np.ndarray) -> int:
    """The steps until the action that is clearly better in the end is ahead for good; 0 if it is by the usual cut."""
    totals = effects.cumsum(axis=1)
    mean, error = totals.mean(axis=0), totals.std(axis=0, ddof=1) / math.sqrt(len(totals))
    # This is about Student's t at one chance in a thousand, for 16 pairs and for 2.
    if abs(mean[-1]) <= (4 if len(totals) >= 16 else 600) * error[-1]:
        return 0
    steps = int(_length(mean * np.sign(mean[-1]) <= -2 * error))
    return steps if steps > AVERAGE_STEPS // 2 else 0


@inlined
def _fork_step(number: int) -> int:
    """Half of the walks fork at their first choice, and the others further on."""
    return 3 * number * (number % 2)


@kernel
def _walk(searcher: Searcher, side: int, rewards: np.ndarray) -> None:
    """Fill each row by the rollout policy, on that row's random numbers. At one choice, `side` picks the action."""
    sim, actor = searcher.sim, searcher.actor
    for number in range(len(rewards)):
        if not searcher.can_set_state:
            searcher.return_to_root()
        sim.rng.restart(0, MODEL, number)
        if searcher.can_set_state:
            sim.start()
        actor.begin(0, number)
        must_fork = side != _NO_FORK
        for step in range(rewards.shape[1]):
            action = actor.act(step)
            if must_fork and step >= _fork_step(number):
                count = sim.list_allowed()
                action, must_fork = sim.choices[0 if side == _FIRST_ACTION else count - 1], count == 1
            rewards[number, step], done = advance(sim, action, searcher.average)
            if done:
                break
