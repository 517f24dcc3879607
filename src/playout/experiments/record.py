"""`po.record`: a log of a policy's episodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import ModelError, TooLargeError
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import Match
from playout.io import usual_names
from playout.io.cells import none_as_text
from playout.parallel import Pace, run
from playout.problems.episode import NEVER
from playout.runtime.codec import Codec
from playout.runtime.index import StateIndex
from playout.runtime.jit import kernel
from playout.runtime.random import settle_seed
from playout.runtime.simulator import Simulator
from playout.stats.estimate import column_name
from playout.util.memory import available_bytes
from playout.util.options import whole
from playout.util.progress import progress

if TYPE_CHECKING:
    import pandas as pd

    from playout.typing import PolicyLike, ProblemLike


DEFAULT_EPISODES = 1000
_LONGEST_EPISODE = 2_000_000
_BLOCK = 1 << 16  # The most rows in one slice of work.
_READ_FROM_LOGS = "reward", "cost", "player", *usual_names.DONE, *usual_names.LAST, *usual_names.FIRST
"""A metric's column may not have these names, which would mean something else to whoever reads the log."""
_ROW = np.dtype(
    [(name, "i8") for name in ("episode", "step", "state", "action", "next_state", "player")]
    + [("reward", "f8"), ("probability", "f8"), ("done", "?")],
    align=True,
)


def record(
    problem: ProblemLike,
    policy: PolicyLike,
    episodes: int | None = None,
    steps: int | None = None,
    *,
    start: Any = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Play a policy and return the log of its episodes, which are those that `po.evaluate` plays with this seed.

    Parameters
    ----------
    problem : ProblemLike
        The problem to play.
    policy : PolicyLike
        The policy that acts. In a game it plays both sides.
    episodes, steps : int, optional
        The log stops after this many, whichever comes first. With neither, it has 1,000 episodes.
    start : optional
        The state in which every episode begins.
    seed : int, optional
        Fixes the result.

    Returns
    -------
    pandas.DataFrame
        A row for each step, with the columns `episode, step, state, action, reward, probability, next_state, done`.
        `probability` is the policy's for the action taken. An episode whose last row is not `done` was truncated. In a
        game there is also `player`, and rewards are the first mover's. Each of the model's metrics has a column.
        Under `minimize`, `cost` takes the place of `reward`.

    Raises
    ------
    PlayoutError
        If an episode never ends and `steps` is not given.
    ModelError
        If the problem or the policy has a fault.
    TooLargeError
        If the log does not fit in memory.

    Examples
    --------
    >>> import playout as po
    >>> log = po.record("blackjack", "random", episodes=10, seed=0)
    >>> int(log["done"].sum())
    10
    """
    import pandas as pd

    episodes = None if episodes is None else whole("episodes", episodes)
    steps = None if steps is None else whole("steps", steps)
    if episodes is None and steps is None:
        episodes = DEFAULT_EPISODES
    contest = Contest.of(problem, policy, start=start)
    task = contest.task
    seed = settle_seed(seed)
    rows, metrics, keys = _play(contest, seed, episodes, steps)
    states = _column(task.codec, keys)
    actions = none_as_text(_column(task.actions.codec, task.actions.keys))
    columns = {
        "episode": rows["episode"],
        "step": rows["step"],
        "state": states[rows["state"]],
        "player": rows["player"],
        "action": actions[rows["action"]],
        task.objective.noun: task.objective.convert(rows["reward"]),
        "probability": rows["probability"],
        "next_state": states[rows["next_state"]],
        "done": rows["done"],
    }
    if not task.is_game:
        del columns["player"]
    taken = [*columns, *_READ_FROM_LOGS]
    columns |= {column_name(name, taken): column for name, column in zip(task.metric_names, metrics.T)}
    log = pd.DataFrame(columns)
    budget = {"episodes": episodes, "steps": steps}
    log.attrs["options"] = task.settings() | {"policy": contest.policy.name, **budget, "seed": seed}
    return log


def _play(
    contest: Contest, seed: int, episodes: int | None, steps: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log's rows, their metrics, and the encoded states that the rows refer to by number."""
    match = contest.match(seed, with_probabilities=True)
    sim = match.actor.sim
    sim.metrics = np.zeros(len(contest.task.metric_names))
    if contest.task.objective.average and not contest.task.objective.time_limit:
        match.limit_is_fault = True
    if match.limit_is_fault:
        match.episode.limit = steps + 1 if steps else min(match.episode.limit, _LONGEST_EPISODE)
    episodes = episodes or NEVER
    steps = steps or NEVER
    index = contest.task.new_index()
    memory = available_bytes()
    pace = Pace(1)
    blocks = []
    measured = []
    count = 0
    with progress("Recording", 1.0) as update:
        while match.row < episodes and count < steps:
            pace.size = min(pace.size, _BLOCK, steps - count)
            while index.room() < 2 * pace.size:
                index.grow()
            with pace.slice() as size:
                block = np.empty(size, _ROW)
                metrics = np.empty((size, len(sim.metrics)))
                filled = run(_record, sim, match, index, block, metrics, episodes, here=contest.is_python)
            block = block[:filled]
            blocks.append(block)
            measured.append(metrics[:filled])
            count += len(block)
            if (
                match.limit_is_fault
                and match.episode.step >= match.episode.limit
                and not match.episode.terminated
            ):
                raise contest.endless_error(match, "Give steps=, or give")
            if not block["probability"].all():
                raise ModelError(
                    f"{contest.policy.name} gave two answers in one state, so its probabilities are unknown. "
                    "Let it draw from a parameter named rng, and keep no memory."
                )
            if 4 * (count * (_ROW.itemsize + sim.metrics.nbytes) + index.keys.nbytes) > memory:
                raise TooLargeError(
                    f"A log of more than {count:,} steps does not fit in memory. Record fewer."
                )
            update(max(match.row / episodes, count / steps))
    rows = np.concatenate(blocks)
    metrics = np.concatenate(measured)
    if not index.dense:
        return rows, metrics, index.keys[: index.size]
    met = np.zeros(index.size, bool)
    met[rows["state"]] = met[rows["next_state"]] = True
    numbers = met.cumsum() - 1
    rows["state"] = numbers[rows["state"]]
    rows["next_state"] = numbers[rows["next_state"]]
    return rows, metrics, index.keys[met]


@kernel
def _record(
    sim: Simulator, match: Match, index: StateIndex, rows: np.ndarray, metrics: np.ndarray, episodes: int
) -> int:
    """Fill `rows` and `metrics`, and return how many were filled. `match.row` counts the episodes."""
    episode = match.episode
    for count in range(len(rows)):
        if not episode.under_way:
            match.begin(sim, match.row)
        row = rows[count]
        row.episode = match.row
        row.step = episode.step
        row.state = index.add(sim.state)
        row.player = sim.player()
        match.actor.fill_probabilities(episode.step)
        match.advance(sim, 1)
        row.action = match.action
        row.probability = min(match.actor.probabilities[match.action], 1.0)
        row.reward = match.reward
        row.next_state = index.add(sim.state)
        row.done = episode.terminated
        for metric in range(len(sim.metrics)):
            metrics[count, metric] = sim.metrics[metric]
            sim.metrics[metric] = 0.0
        if not episode.under_way:
            match.row += 1
        if match.row == episodes or match.is_endless(sim):
            return count + 1
    return len(rows)


def _column(codec: Codec, keys: np.ndarray) -> np.ndarray:
    """The values that `keys` stand for: an array of numbers if they are plain numbers, or else of objects."""
    codec, keys = codec.plain(keys)
    if type(codec.decode(keys[0])) in (bool, int, float):
        return next(iter(codec.columns(keys).values()))
    return np.fromiter(codec.decode_all(keys), object, len(keys))
