"""The kernels that play a policy and keep its score."""

import numpy as np

from playout.errors import PlayoutError
from playout.problems.objective import steps_until
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

BOTH, ALTERNATE = -1, 2
"""In a game the policy takes side 0, side 1, both, or each in turn."""

COMPLETE, CUT, ENDLESS = range(3)
"""An episode at its limit has met its horizon, has met its time limit, or is a fault."""

NEVER = 1 << 62
_FADED = 1e-9  # The weight at which a discounted episode is first asked whether it may stop.
_NEGLIGIBLE = (
    1e-7  # It may, if its largest reward would now count for this share of the one that counted most.
)
_GROWING = (
    "The rewards grow as fast as the discount shrinks them, or nearly, so the total may be infinite. "
    "Discount more, or give the problem a horizon."
)

SEGMENTS = 10
_STAGGER = 2  # The random stream for the lengths of a run's segments.

_COUNTS = [(name, "i8") for name in ("first", "size", "played", "steps", "cut", "drew")]
GROUP = np.dtype(
    [*_COUNTS, ("wins", "i8"), ("losses", "i8"), ("powers", "f8", 3)]
    + [(name, "f8") for name in ("origin", "least", "most", "peak")]
)
"""The score of `size` episodes from number `first` on. `powers` sums the returns' distances from `origin`.

`peak` is the most that discounted rewards after an episode's last step could have added.
"""

RUN = np.dtype(
    [*_COUNTS, ("episodes", "i8"), ("left", "i8"), ("rewards", "f8", SEGMENTS), ("lengths", "i8", SEGMENTS)]
)
"""The score of run number `first`, whose segments have about `size` steps."""


class Match(Struct):
    """An episode under way, which a kernel can leave and take up again.

    It stops after `limit` steps at most; `at_limit` says what that means. A discounted one stops sooner, once what
    is left of it is negligible.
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
            fading=steps_until(_FADED, discount) if discount < 1 else NEVER,
            review=0,  # The step at which to ask next whether the rest is negligible.
            row=0,  # Of the score sheet.
            under_way=False,
            done=False,
            side=0,
            step=0,
            action=0,
            reward=0.0,
            gain=0.0,
            weight=1.0,
            peak=0.0,  # The largest reward, in size.
            stake=0.0,  # The largest discounted reward, in size.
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
        self.gain, self.weight, self.peak, self.stake = 0.0, 1.0, 0.0, 0.0
        self.review = self.fading
        self.luck = self.positions(luck)

    @inlined
    def positions(self, model: int) -> int:
        """A number that changes with every random draw."""
        return model ^ (self.actor.rng.position >> 1) ^ (self.opponent.rng.position >> 2)

    @inlined
    def advance(self, sim: Simulator, most: int) -> int:
        """Take up to `most` steps of the episode, and return their number."""
        step, action, gain, weight, peak, done = self.step, 0, self.gain, self.weight, self.peak, False
        actor, is_game, reward, stake = self.actor, sim.is_game, 0.0, self.stake
        end = step + min(most, min(self.limit, self.review) - step)
        while step < end and not done:
            is_ours = not is_game or sim.player() == self.side
            action = (actor if is_ours or self.sides == BOTH else self.opponent).act(step)
            reward, done = sim.step(action)
            if not is_ours:
                reward = -reward
            gain += weight * reward
            stake = max(stake, abs(weight * reward))
            weight *= self.discount
            peak = max(peak, abs(reward))
            step += 1
            if sim.truncated:
                break
        taken, self.action, self.reward, self.stake = step - self.step, action, reward, stake
        self.step, self.gain, self.weight, self.peak, self.done = step, gain, weight, peak, done
        self.under_way = not (done or sim.truncated or step == self.limit)
        if self.under_way and step == self.review:
            self.under_way = weight * peak > _NEGLIGIBLE * stake
            self.review += self.fading // 8 + 1
            if self.under_way and (weight < 1e-280 or peak > 1e280):
                raise PlayoutError(_GROWING)
        return taken

    @inlined
    def rest(self) -> float:
        """The most that the episode could have earned or lost after the point where discounting would stop it."""
        if self.fading >= self.limit or self.step == self.limit or self.stake == 0 or self.discount == 0:
            return 0.0
        if self.step <= self.fading:
            return _FADED * self.peak / (1 - self.discount)
        # The rewards have grown. Let them go on doing so at the same rate, and double the result.
        decay = max((self.weight * self.peak / self.stake) ** (1 / self.step), self.discount)
        if self.done or decay >= 1:
            return _NEGLIGIBLE * self.stake / (1 - self.discount)
        return 2 * self.weight * self.peak * decay / self.discount / (1 - decay)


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
            continue
        at_limit = match.step == match.limit
        if at_limit and match.at_limit == ENDLESS and not (match.done or sim.truncated):
            return 1
        gain = match.gain
        if group.played == 0:
            group.origin, group.least, group.most = gain, gain, gain
        gap = gain - group.origin
        group.powers[0] += gap
        group.powers[1] += gap * gap
        group.powers[2] += gap * gap * gap
        group.least, group.most = min(group.least, gain), max(group.most, gain)
        group.peak = max(group.peak, match.rest())
        group.wins += gain > 0
        group.losses += gain < 0
        group.steps += match.step
        group.cut += not match.done and (sim.truncated or (at_limit and match.at_limit == CUT))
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
            # Segments of uneven lengths share no phase of a periodic problem.
            sim.rng.restart(match.seed, _STAGGER, run.first)
            for segment in range(SEGMENTS):
                run.lengths[segment] = run.size // 2 + 1 + sim.rng.below(run.size)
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
                run.left = run.lengths[run.played]
    return 0
