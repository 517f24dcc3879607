"""How far simulations must look in a problem that need not end, found from a few long rollouts.

The objective alone does not tell: rewards may grow faster than they are discounted, and under the average objective
a payoff may lie any number of steps off.
"""

import math
from collections.abc import Callable

import numpy as np

from playout.mcts.searcher import Limits, Searcher, advance
from playout.mcts.settings import AVERAGE_STEPS, LONGEST_STEPS, NEGLIGIBLE, BoundSettings
from playout.parallel import run
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import MODEL

Rollouts = Callable[[int, int], np.ndarray]
"""Given a number of steps and a side of the fork, a row of rewards for each rollout."""

_ROLLOUTS = 32
_PYTHON_ROLLOUTS = 4
_PAIRED_STEPS = 2048
_PYTHON_PAIRED_STEPS = 512
_FURTHER = 3  # Rollouts go this many times as far as the lookahead that they test.
_SLACK = 5  # The rest may be this many times NEGLIGIBLE before the lookahead grows, so that noise does not move it.
_SPARSE = 4  # Rewards whose changes are spaced more widely than this are sparse.
_DELAYS_PER_LOOKAHEAD = 6
_NO_FORK, _FIRST_ACTION, _LAST_ACTION = range(3)


def measured_limits(bound: BoundSettings, searcher: Searcher) -> Limits:
    """The settings' limits, with the lookahead that the rollout policy's rewards call for."""
    is_slow = bound.is_python or bound.rollout.has_memory

    def rollouts(steps: int, side: int) -> np.ndarray:
        rewards = np.zeros((_PYTHON_ROLLOUTS if is_slow else _ROLLOUTS, steps))
        run(_record_rollouts, searcher, side, rewards, here=bound.is_python)
        return rewards

    if searcher.average:
        return _for_average(bound.limits, rollouts, _PYTHON_PAIRED_STEPS if is_slow else _PAIRED_STEPS)
    return _for_discount(bound.limits, rollouts, searcher.discount, bound.task.objective.horizon)


def _for_discount(limits: Limits, rollouts: Rollouts, discount: float, horizon: int | None) -> Limits:
    """Lengthen the lookahead until what follows it is a negligible part of the discounted rewards."""
    lookahead = limits.lookahead
    longest = horizon or LONGEST_STEPS
    while lookahead < longest:
        steps = min(_FURTHER * lookahead, longest)
        sizes = abs(rollouts(steps, _NO_FORK)).sum(axis=0) * discount ** np.arange(steps)
        rest = np.append(sizes[::-1].cumsum()[::-1], 0.0)
        if rest[lookahead] <= _SLACK * NEGLIGIBLE * rest[0]:
            return limits._replace(lookahead=lookahead)
        lookahead = int(np.argmax(rest <= NEGLIGIBLE * rest[0]))
    return limits._replace(lookahead=longest, lossy_fraction=float(horizon is None))


def _for_average(limits: Limits, rollouts: Rollouts, steps: int) -> Limits:
    """Look several times as far as a payoff lies, judging by pairs of rollouts that differ in one action."""
    first, last = rollouts(steps, _FIRST_ACTION), rollouts(steps, _LAST_ACTION)
    effects = _from_fork(last - first)
    durations = _length(effects != 0)
    # Sparse rewards that both rollouts of a pair share come by chance, and are no payoff.
    spacing = _spacing(first, last) if _spacing(effects) else 0.0
    # Nothing that comes after the pairs have merged can depend on the action.
    delay = min(max(spacing, _reversal(effects[::2]), _reversal(effects[1::2])), durations.max())
    lookahead = min(max(AVERAGE_STEPS, math.ceil(_DELAYS_PER_LOOKAHEAD * delay)), LONGEST_STEPS)
    return limits._replace(lookahead=lookahead, lossy_fraction=float(np.mean(durations > lookahead)))


def _from_fork(effects: np.ndarray) -> np.ndarray:
    """The rows moved back, so that each begins where its rollouts may fork."""
    starts = [_fork_step(row) for row in range(len(effects))]
    steps = effects.shape[1] - max(starts)
    return np.array([row[start : start + steps] for row, start in zip(effects, starts)])


def _length(flags: np.ndarray) -> np.ndarray:
    """The number of steps up to the last flag, along the last axis."""
    return (flags * np.arange(1, flags.shape[-1] + 1)).max(axis=-1)


def _spacing(*rewards: np.ndarray) -> float:
    """About how many steps lie between sparse rewards; 0 if rewards are dense."""
    changes = abs(np.diff(rewards))
    spacing = np.mean((changes / changes.mean()) ** 2) if changes.any() else 0.0
    return 2 * spacing if spacing > _SPARSE else 0.0  # A lone reward is two changes.


def _reversal(effects: np.ndarray) -> int:
    """The steps until the action that is clearly better in the end is ahead for good; 0 if that is soon."""
    totals = effects.cumsum(axis=1)
    mean = totals.mean(axis=0)
    error = totals.std(axis=0, ddof=1) / math.sqrt(len(totals))
    # This is about Student's t at one chance in a thousand, for 16 pairs and for 2.
    if abs(mean[-1]) <= (4 if len(totals) >= 16 else 600) * error[-1]:
        return 0
    steps = int(_length(mean * np.sign(mean[-1]) <= -2 * error))
    return steps if steps > AVERAGE_STEPS // 2 else 0


@inlined
def _fork_step(number: int) -> int:
    """Half of the rollouts fork at their first choice, and the others further on."""
    return 3 * number * (number % 2)


@kernel
def _record_rollouts(searcher: Searcher, side: int, rewards: np.ndarray) -> None:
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
                action = sim.choices[0 if side == _FIRST_ACTION else count - 1]
                must_fork = count == 1
            rewards[number, step], done = advance(sim, action, searcher.average)
            if done:
                break
