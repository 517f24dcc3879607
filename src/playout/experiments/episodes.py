"""The kernels that play a policy and keep its score."""

import numpy as np

from playout.engine.entry import call
from playout.engine.jit import compiler, inlined, kernel
from playout.engine.random import MODEL
from playout.engine.simulator import Actor, Simulator
from playout.engine.struct import Struct

BOTH, ALTERNATE = -1, 2
"""In a game the policy takes side 0, side 1, both, or each in turn."""

COMPLETE, CUT, FADED, ENDLESS = range(4)
"""An episode at its limit has met its horizon or its time limit, has only a negligible rest, or is a fault."""

SEGMENTS = 10
_STAGGER = 2  # The random stream for the length of a run's first segment.

_COUNTS = [(name, "i8") for name in ("first", "size", "played", "steps", "cut", "drew")]
GROUP = np.dtype(
    [*_COUNTS, ("wins", "i8"), ("losses", "i8"), ("powers", "f8", 3)]
    + [(name, "f8") for name in ("origin", "least", "most", "peak")]
)
"""The score of `size` episodes from number `first` on. `powers` sums the returns' distances from `origin`."""

RUN = np.dtype(
    [*_COUNTS, ("episodes", "i8"), ("left", "i8"), ("rewards", "f8", SEGMENTS), ("lengths", "i8", SEGMENTS)]
)
"""The score of run number `first`, whose segments have about `size` steps."""


class Match(Struct):
    """An episode under way, which a kernel can leave and take up again.

    It stops after `limit` steps at most; `at_limit` says what that means.
    """

    def __init__(
        self, actor: Actor, opponent: Actor, side: int, seed: int, discount: float, limit: int, at_limit: int
    ) -> None:
        super().__init__(
            actor=actor,
            opponent=opponent,
            sides=side,
            seed=seed,
            discount=discount,
            limit=limit,
            at_limit=at_limit,
            row=0,  # Of the score sheet.
            under_way=False,
            done=False,
            side=0,
            step=0,
            action=0,
            gain=0.0,
            weight=1.0,
            peak=0.0,  # The largest reward, in size.
            luck=0,
        )

    @inlined
    def begin(self, sim: Simulator, episode: int) -> None:
        sim.rng.restart(self.seed, MODEL, episode)
        luck = sim.rng.position
        sim.start()
        self.actor.begin(self.seed, episode)
        if self.sides != BOTH:
            self.opponent.begin(~self.seed, episode)
        self.side = (
            sim.player() if self.sides == BOTH else episode % 2 if self.sides == ALTERNATE else self.sides
        )
        self.under_way, self.done, self.step = True, False, 0
        self.gain, self.weight, self.peak = 0.0, 1.0, 0.0
        self.luck = self.positions(luck)

    @inlined
    def positions(self, model: int) -> int:
        """A number that changes with every random draw."""
        return model ^ (self.actor.rng.position >> 1) ^ (self.opponent.rng.position >> 2)

    @inlined
    def advance(self, sim: Simulator, most: int) -> int:
        """Take up to `most` steps of the episode, and return their number."""
        step, action, gain, weight, peak, done = self.step, 0, self.gain, self.weight, self.peak, False
        actor, is_game, end = self.actor, sim.is_game, step + min(most, self.limit - step)
        while step < end and not done:
            is_ours = not is_game or sim.player() == self.side
            action = (actor if is_ours or self.sides == BOTH else self.opponent).act(step)
            reward, done = sim.step(action)
            if not is_ours:
                reward = -reward
            gain += weight * reward
            weight *= self.discount
            peak = max(peak, abs(reward))
            step += 1
            if sim.truncated:
                break
        taken, self.action = step - self.step, action
        self.step, self.gain, self.weight, self.peak, self.done = step, gain, weight, peak, done
        self.under_way = not (done or sim.truncated or step == self.limit)
        return taken


@kernel
def play(sheet: Struct, budget: int) -> int:
    """Go on filling `sheet.rows` for `budget` steps, by `sheet.loop`. Return 1 if an episode proves endless."""
    return call(sheet.loop, sheet, budget)


@compiler(_nrt=False)
def play_episodes(match: Match, sheet: Struct, budget: int) -> int:
    """The loop for groups of episodes."""
    sim, groups = match.actor.sim, sheet.rows
    while budget > 0 and match.row < len(groups):
        group = groups[match.row]
        if not match.under_way:
            match.begin(sim, group.first + group.played)
        budget -= match.advance(sim, budget)
        if match.under_way:
            break
        if match.at_limit == ENDLESS and not (match.done or sim.truncated):
            return 1
        gain = match.gain
        if group.played == 0:
            group.origin, group.least, group.most = gain, gain, gain
        gap = gain - group.origin
        group.powers[0] += gap
        group.powers[1] += gap * gap
        group.powers[2] += gap * gap * gap
        group.least, group.most = min(group.least, gain), max(group.most, gain)
        group.peak = max(group.peak, match.peak)
        group.wins += gain > 0
        group.losses += gain < 0
        group.steps += match.step
        group.cut += not match.done and (sim.truncated or match.at_limit == CUT)
        group.drew |= match.positions(sim.rng.position) != match.luck
        group.played += 1
        match.row += group.played == group.size
    return 0


@compiler(_nrt=False)
def play_runs(match: Match, sheet: Struct, budget: int) -> int:
    """The loop for long runs, in which each episode that ends is followed by another."""
    sim, runs = match.actor.sim, sheet.rows
    while budget > 0 and match.row < len(runs):
        run = runs[match.row]
        if run.steps == 0:
            # Runs that are out of step with each other share no phase of a periodic problem.
            sim.rng.restart(match.seed, _STAGGER, run.first)
            run.lengths[0] = run.size // 2 + 1 + sim.rng.below(run.size)
            run.left, match.under_way = run.lengths[0], False
        if not match.under_way:
            match.begin(sim, (run.first << 40) + run.episodes)
            run.episodes += 1
        match.gain = run.rewards[run.played]
        taken = match.advance(sim, min(budget, run.left))
        run.rewards[run.played] = match.gain
        run.cut += not (match.under_way or match.done)
        run.drew |= match.positions(sim.rng.position) != match.luck
        budget, run.left, run.steps = budget - taken, run.left - taken, run.steps + taken
        if run.left == 0:
            run.played += 1
            if run.played == SEGMENTS:
                match.row += 1
            else:
                run.left = run.lengths[run.played] = run.size
    return 0
