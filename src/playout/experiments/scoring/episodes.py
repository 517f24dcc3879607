"""The kernels that play a policy and keep its score.

They fill in a score sheet: an array with a record for each group of episodes (`GROUP`), or under the average
objective for each long run (`RUN`). A record's contents depend only on the seed and on its episodes' numbers.
If the model has metrics, each record is followed by one of the same kind for each metric: see `sheet_dtype`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.problems.episode import NEVER, Episode
from playout.problems.objective import steps_until
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import call
from playout.runtime.random import MODEL
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

# In a game the policy takes side 0, side 1, both sides, or each side in turn.
BOTH = -1
ALTERNATE = 2

_FIRST_CHECK_WEIGHT = 1e-9  # The discount weight at which an episode's rest is first tested.
_NEGLIGIBLE = 1e-7  # The `tolerance` of that test.

SEGMENTS = 10
_SEGMENT_STREAM = 2  # The random stream for the lengths of a run's segments.

# Comparison folders store these fields under names of their own: see `comparing/result_cache.py`.
_COUNTS = [
    ("first", "i8"),  # The number of the group's first episode, or of the run.
    ("size", "i8"),  # The episodes in the group, or the mean number of steps in a segment of the run.
    ("played", "i8"),  # The episodes or segments that are finished.
    ("steps", "i8"),
    ("truncated", "i8"),  # The episodes that a time limit stopped.
    ("is_random", "i8"),  # Whether the problem or a policy drew any random number.
]

GROUP = np.dtype(
    [
        *_COUNTS,
        ("wins", "i8"),
        ("losses", "i8"),
        ("power_sums", "f8", 3),  # The sums of (return - origin) to the powers 1, 2 and 3.
        ("origin", "f8"),  # The first episode's return.
        ("lowest", "f8"),
        ("highest", "f8"),
        (
            "remainder",
            "f8",
        ),  # The most that discounted rewards after an episode's last step could have added.
    ]
)

RUN = np.dtype(
    [
        *_COUNTS,
        ("episodes", "i8"),
        ("steps_left", "i8"),  # In the segment under way.
        ("rewards", "f8", SEGMENTS),
        ("lengths", "i8", SEGMENTS),
    ]
)


def sheet_dtype(kind: np.dtype, metric_names: Sequence[str]) -> np.dtype:
    """`GROUP` or `RUN`, with a field `metrics` that has such a record by each name, if there are any."""
    if not metric_names:
        return kind
    return np.dtype([*kind.descr, ("metrics", [(name, kind) for name in metric_names])])


def metric_names_of(sheet: np.ndarray) -> tuple[str, ...]:
    return sheet.dtype["metrics"].names or () if "metrics" in (sheet.dtype.names or ()) else ()


def as_records(sheet: np.ndarray) -> np.ndarray:
    """The sheet as the kernels see it. Each row has the record of the rewards, and then those of the metrics."""
    kind = RUN if "rewards" in (sheet.dtype.names or ()) else GROUP
    return sheet.view(kind).reshape(len(sheet), sheet.itemsize // kind.itemsize)


def metric_sheet(sheet: np.ndarray, name: str) -> np.ndarray:
    """The sheet that would have been filled if this metric were the reward, and nothing were discounted."""
    own = sheet["metrics"][name].copy()
    is_run = own.dtype == RUN
    for field in (
        "first",
        "size",
        "played",
        "steps",
        "is_random",
        *(("truncated", "episodes", "lengths") * is_run),
    ):
        own[field] = sheet[field]
    return own


class Match(Struct):
    """A policy, and in a game its opponent, playing episodes on one simulator.

    An episode is truncated after `limit` steps. If `limit_is_fault`, nobody asked for that limit: it only catches
    an episode that would never end.
    """

    def __init__(
        self,
        actor: Actor,
        opponent: Actor,
        sides: int,
        seed: int,
        discount: float,
        horizon: int | None,
        limit: int | None,
        limit_is_fault: bool,
    ) -> None:
        first_check = steps_until(_FIRST_CHECK_WEIGHT, discount) if discount < 1 else NEVER
        episode = Episode(
            discount,
            horizon,
            limit,
            tolerance=_NEGLIGIBLE,
            first_check=first_check,
            check_every=first_check // 8 + 1,
        )
        super().__init__(
            actor=actor,
            opponent=opponent,
            episode=episode,
            sides=sides,
            seed=seed,
            limit_is_fault=limit_is_fault,
            row=0,  # Of the score sheet.
            side=0,  # The policy's, in this episode.
            action=0,  # The last one taken.
            reward=0.0,  # The last one paid, from the policy's side.
            streams_at_start=0,
        )

    @inlined
    def begin(self, sim: Simulator, number: int) -> None:
        """Start the episode of this number, which has random streams of its own."""
        sim.rng.restart(self.seed, MODEL, number)
        model_position = sim.rng.position
        self.episode.start(sim)
        self.actor.begin(self.seed, number)
        if self.sides == BOTH:
            self.side = sim.player()
        else:
            self.opponent.begin(~self.seed, number)
            self.side = number % 2 if self.sides == ALTERNATE else self.sides
        self.streams_at_start = self.hash_streams(model_position)

    @inlined
    def hash_streams(self, model_position: int) -> int:
        """A number that changes with every random draw."""
        return model_position ^ (self.actor.rng.position >> 1) ^ (self.opponent.rng.position >> 2)

    @inlined
    def has_drawn(self, sim: Simulator) -> bool:
        """Whether the problem or a policy has drawn a random number in this episode."""
        return self.hash_streams(sim.rng.position) != self.streams_at_start

    @inlined
    def advance(self, sim: Simulator, max_steps: int) -> int:
        """Take up to `max_steps` steps of the episode, and return their number."""
        episode = self.episode
        actor = self.actor
        is_game = sim.is_game
        taken = 0
        action = 0
        reward = 0.0
        while taken < max_steps and episode.under_way:
            is_ours = not is_game or sim.player() == self.side
            mover = actor if is_ours or self.sides == BOTH else self.opponent
            action = mover.act(episode.step)
            reward = episode.take_signed(sim, action, 1.0 if is_ours else -1.0)
            taken += 1
        self.action = action
        self.reward = reward
        return taken

    @inlined
    def is_endless(self, sim: Simulator) -> bool:
        """Whether the episode has reached the limit that only an endless one should."""
        episode = self.episode
        return (
            self.limit_is_fault
            and episode.step >= episode.limit
            and not (episode.terminated or sim.truncated)
        )

    @inlined
    def remainder(self) -> float:
        """The most that the episode could have earned or lost after the point where discounting would stop it."""
        episode = self.episode
        discount = episode.discount
        last_step = min(episode.horizon, episode.limit)
        if episode.first_check >= last_step or episode.step == last_step:
            return 0.0
        if episode.peak_discounted == 0 or discount == 0:
            return 0.0
        if episode.step <= episode.first_check and not episode.faded:
            return _FIRST_CHECK_WEIGHT * episode.peak_reward / (1 - discount)
        # The rewards may have grown. Let them go on doing so at the same rate, and double the result.
        largest_next = episode.weight * episode.peak_reward
        decay = max((largest_next / episode.peak_discounted) ** (1 / episode.step), discount)
        if episode.terminated or decay >= 1:
            return _NEGLIGIBLE * episode.peak_discounted / (1 - discount)
        return 2 * largest_next * decay / discount / (1 - decay)


@kernel
def play(sheet: Struct, budget: int) -> int:
    """Go on filling `sheet.rows` for `budget` steps, by `sheet.loop`. Return 1 if an episode proves endless."""
    return call(sheet.loop, sheet, budget)


@compiler(_nrt=False)
def play_episodes(match: Match, sheet: Struct, budget: int) -> int:
    """The loop for groups of episodes."""
    sim = match.actor.sim
    episode = match.episode
    groups = sheet.rows
    while budget > 0 and match.row < len(groups):
        group = groups[match.row, 0]
        if not episode.under_way:
            match.begin(sim, group.first + group.played)
        budget -= match.advance(sim, budget)
        if episode.under_way:
            continue
        if match.is_endless(sim):
            return 1
        total = episode.total
        _add_total(group, total, group.played == 0)
        for metric in range(len(sim.metrics)):
            measured = groups[match.row, 1 + metric]
            _add_total(measured, sim.metrics[metric], group.played == 0)
            measured.truncated += not episode.terminated
            sim.metrics[metric] = 0.0
        group.remainder = max(group.remainder, match.remainder())
        group.wins += total > 0
        group.losses += total < 0
        group.steps += episode.step
        group.truncated += not (episode.terminated or episode.faded)
        group.is_random |= match.has_drawn(sim)
        group.played += 1
        if group.played == group.size:
            match.row += 1
    return 0


@inlined
def _add_total(group: Any, total: float, is_first: bool) -> None:
    """Count an episode's total in its group's record."""
    if is_first:
        group.origin = total
        group.lowest = total
        group.highest = total
    deviation = total - group.origin
    group.power_sums[0] += deviation
    group.power_sums[1] += deviation * deviation
    group.power_sums[2] += deviation * deviation * deviation
    group.lowest = min(group.lowest, total)
    group.highest = max(group.highest, total)


@compiler(_nrt=False)
def play_runs(match: Match, sheet: Struct, budget: int) -> int:
    """The loop for long runs, in which each episode that ends is followed by another."""
    sim = match.actor.sim
    episode = match.episode
    runs = sheet.rows
    while budget > 0 and match.row < len(runs):
        run = runs[match.row, 0]
        if run.steps == 0:
            # Segments of uneven lengths share no phase of a periodic problem.
            sim.rng.restart(match.seed, _SEGMENT_STREAM, run.first)
            for segment in range(SEGMENTS):
                run.lengths[segment] = run.size // 2 + 1 + sim.rng.below(run.size)
            run.steps_left = run.lengths[0]
            episode.under_way = False
        if not episode.under_way:
            match.begin(sim, (run.first << 40) + run.episodes)
            run.episodes += 1
        episode.total = run.rewards[run.played]  # Here it sums the segment's rewards.
        taken = match.advance(sim, min(budget, run.steps_left))
        run.rewards[run.played] = episode.total
        run.truncated += episode.truncated()
        run.is_random |= match.has_drawn(sim)
        run.steps += taken
        run.steps_left -= taken
        budget -= taken
        if run.steps_left == 0:
            for metric in range(len(sim.metrics)):
                runs[match.row, 1 + metric].rewards[run.played] = sim.metrics[metric]
                sim.metrics[metric] = 0.0
            run.played += 1
            if run.played == SEGMENTS:
                match.row += 1
            else:
                run.steps_left = run.lengths[run.played]
    return 0
