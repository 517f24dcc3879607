"""`po.record`: a log of a policy's episodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import ModelError, TooLargeError
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import COMPLETE, ENDLESS, Match
from playout.parallel import Pace, run
from playout.runtime.codec import Codec
from playout.runtime.index import StateIndex
from playout.runtime.jit import kernel
from playout.runtime.random import settle_seed
from playout.runtime.simulator import Simulator
from playout.util.memory import available_bytes
from playout.util.options import whole
from playout.util.progress import progress

if TYPE_CHECKING:
    import pandas as pd

from playout.io.cells import none_as_text

DEFAULT_EPISODES = 1000
_LONGEST_EPISODE, _BLOCK = 2_000_000, 1 << 16
_ROW = np.dtype(
    [(name, "i8") for name in ("episode", "step", "state", "action", "next_state", "player")]
    + [("reward", "f8"), ("probability", "f8"), ("done", "?")],
    align=True,
)


def record(
    problem: Any,
    policy: Any,
    episodes: int | None = None,
    steps: int | None = None,
    *,
    start: Any = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """The episodes that `po.evaluate` plays with this seed, as a data frame with a row for each step.

    The columns are `episode, step, state, action, reward, probability, next_state, done`, where `probability` is
    the policy's for the action taken. An episode whose last row is not `done` was cut. The log stops after
    `episodes` or `steps`, whichever comes first. In a game there is also `player`, and rewards are the first mover's.
    """
    import pandas as pd

    episodes = None if episodes is None else whole("episodes", episodes)
    steps = None if steps is None else whole("steps", steps)
    contest, seed = Contest.of(problem, policy, start=start), settle_seed(seed)
    task, episodes = contest.task, episodes or (None if steps else DEFAULT_EPISODES)
    rows, keys = _play(contest, seed, episodes, steps)
    states = _column(task.codec, keys)
    columns = {name: rows[name] for name in ("episode", "step")}
    columns |= {"state": states[rows["state"]]} | ({"player": rows["player"]} if task.is_game else {})
    columns |= {"action": none_as_text(_column(task.actions.codec, task.actions.keys))[rows["action"]]}
    columns |= {name: rows[name] for name in ("reward", "probability")}
    log = pd.DataFrame(columns | {"next_state": states[rows["next_state"]], "done": rows["done"]})
    budget = {"episodes": episodes, "steps": steps}
    log.attrs["options"] = task.settings() | {"policy": contest.policy.name, **budget, "seed": seed}
    return log


def _play(
    contest: Contest, seed: int, episodes: int | None, steps: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The log's rows, and the keys of the states that they number."""
    match, index = contest.match(seed, with_probabilities=True), contest.task.new_index()
    if contest.task.objective.average and not contest.task.objective.time_limit:
        match.at_limit = ENDLESS
    if match.at_limit == ENDLESS:
        match.limit = steps + 1 if steps else min(match.limit, _LONGEST_EPISODE)
    sim, pace, blocks, count = match.actor.sim, Pace(1), [], 0
    episodes, steps, memory = episodes or 1 << 62, steps or 1 << 62, available_bytes()
    with progress("Recording", 1.0) as update:
        while match.row < episodes and count < steps:
            pace.size = min(pace.size, _BLOCK, steps - count)
            while index.room() < 2 * pace.size:
                index.grow()
            with pace.slice() as size:
                block = np.empty(size, _ROW)
                block = block[: run(_record, sim, match, index, block, episodes, here=contest.is_python)]
            blocks.append(block)
            count += len(block)
            if match.step == match.limit and match.at_limit == ENDLESS and not match.done:
                raise contest.endless(match, "Give steps=, or give")
            if not block["probability"].all():
                raise ModelError(
                    f"{contest.policy.name} gave two answers in one state, so its probabilities are unknown. "
                    "Let it draw from a parameter named rng, and keep no memory."
                )
            if 4 * (count * _ROW.itemsize + index.keys.nbytes) > memory:
                raise TooLargeError(
                    f"A log of more than {count:,} steps does not fit in memory. Record fewer."
                )
            update(max(match.row / episodes, count / steps))
    rows = np.concatenate(blocks)
    if not index.dense:
        return rows, index.keys[: index.size]
    met = np.zeros(index.size, bool)
    met[rows["state"]] = met[rows["next_state"]] = True
    numbers = met.cumsum() - 1
    rows["state"], rows["next_state"] = numbers[rows["state"]], numbers[rows["next_state"]]
    return rows, index.keys[met]


@kernel
def _record(sim: Simulator, match: Match, index: StateIndex, rows: np.ndarray, episodes: int) -> int:
    """Fill `rows`, and return how many were filled. `match.row` counts the episodes."""
    for count in range(len(rows)):
        if not match.under_way:
            match.begin(sim, match.row)
        row = rows[count]
        row.episode, row.step, row.state, row.player = (
            match.row,
            match.step,
            index.add(sim.state),
            sim.player(),
        )
        match.actor.fill_probabilities(match.step)
        match.advance(sim, 1)
        at_limit = match.step == match.limit
        row.action, row.probability = match.action, min(match.actor.probabilities[match.action], 1.0)
        row.reward, row.next_state = match.reward, index.add(sim.state)
        row.done = match.done or (at_limit and match.at_limit == COMPLETE)
        match.row += not match.under_way
        if match.row == episodes or (at_limit and match.at_limit == ENDLESS):
            return count + 1
    return len(rows)


def _column(codec: Codec, keys: np.ndarray) -> np.ndarray:
    """The values that `keys` stand for: an array of numbers if they are plain numbers, or else of objects."""
    codec, keys = codec.plain(keys)
    if type(codec.decode(keys[0])) in (bool, int, float):
        return next(iter(codec.columns(keys).values()))
    return np.fromiter(codec.decode_all(keys), object, len(keys))
