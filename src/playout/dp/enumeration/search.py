"""Finding the reachable states breadth first, on all cores, in an order that no thread count changes."""

import functools
import itertools
import time
from typing import NoReturn

import numpy as np

from playout.dp.enumeration import expand
from playout.dp.enumeration.effort import runs_per_call
from playout.dp.enumeration.expand import BATCH, Expander
from playout.dp.enumeration.limits import Limits, Speed
from playout.dp.enumeration.merging import START, Merger
from playout.dp.enumeration.tails import TailCut
from playout.errors import TooLargeError
from playout.parallel import Pace, run_together, stop_if_interrupted, thread_count
from playout.policies.policy import Policy
from playout.policies.uniform import RandomPolicy
from playout.problems.model_task import ModelTask
from playout.problems.task import Task
from playout.runtime.faults import place_of
from playout.runtime.index import StateIndex
from playout.runtime.interpreter import brief
from playout.runtime.tape import MAX_RUNS
from playout.util.arrays import lengthen
from playout.util.memory import Growing
from playout.util.progress import progress

_BY_STATE = ("player", "last_pair")
_BY_PAIR = ("action", "weight", "reward", "ending", "length", "shared")
_BY_SUCCESSOR = ("successor", "probability")
_BLOCK_PAIRS = 1 << 16  # The most that one thread lists in a round.
_LARGE = 4_000_000  # From this many successors on, it is worth looking ahead for a reason to refuse.
_FIRST_ESTIMATE = (
    1.0  # The seconds after which to estimate the whole time; and again at each four times as many.
)
_LONG_CALL = 32  # After this many pauses within one call, its number of outcomes is estimated.
_COLUMNS = {
    "player": np.int8,
    "first_pair": np.int64,
    "action": np.int32,
    "weight": np.float64,
    "reward": np.float64,
    "ending": np.float64,
    "first_successor": np.int64,
    "shared": np.int64,
    "successor": np.int32,
    "probability": np.float64,
}


class Enumeration:
    """The states found so far. The first `expanded` have their rows in `columns`, named as in `Transitions`.

    Given a `policy`, only the pairs that it may take are listed, each with its probability as `weight`.
    """

    def __init__(
        self, task: Task, start: np.ndarray | None, policy: Policy | None, max_states: int, tail: float
    ) -> None:
        self.task = task
        self.policy = policy or RandomPolicy(task)
        self.limits = Limits(task, max_states)
        self.known = StateIndex(task.codec.width)
        self.pace = Pace()
        self.columns = {name: Growing(dtype) for name, dtype in _COLUMNS.items()}
        self.columns["first_pair"].lengthen(1)
        self.columns["first_successor"].lengthen(1)
        self.expanded = 0
        self._looked_ahead = False
        self._stop: int | None = None
        # The first thread's work, from which the whole time is estimated.
        self._seconds = 0.0
        self._states = 0
        self._next_estimate = _FIRST_ESTIMATE
        self.expanders = []
        for _ in range(1 if task.is_python or self.policy.is_python else thread_count()):
            sim = task.enumerator()
            sim.tape.tail = tail
            if start is not None:
                sim.fix_start(start)
            actor = self.policy.actor(sim, with_probabilities=True)
            # A task that wraps a model may add to its state, which the keys of junctions would miss.
            merger = Merger(sim, shares_nodes=isinstance(task, ModelTask))
            self.expanders.append(Expander(merger, actor, policy is not None, self.known))
        first = self.expanders[0]
        first.open_pair(START)
        run_together([functools.partial(self._run_expander, first)])
        self._merge(first)
        self.start = first.probability[: first.n_successors].copy()

    @property
    def cut(self) -> TailCut:
        """What has been left out of the tails of draws."""
        mergers = [expander.merger for expander in self.expanders]
        turns = max(
            merger.most_turns for merger in mergers
        )  # A loop that rejects outcomes scales up the others.
        return TailCut(
            turns * mergers[0].sim.tape.tail,
            turns * max(merger.sim.tape.absorbed for merger in mergers)
            + max(merger.most_cut for merger in mergers),
            max(expander.most_contrast for expander in self.expanders)
            + max(merger.most_cut_reward for merger in mergers),
        )

    def extend(self, stop: int | None = None) -> None:
        """Expand the states before `stop`, or every state that can be reached."""
        self._looked_ahead |= stop is not None  # Looking ahead knows no horizon.
        self._stop = stop
        stop = self.limits.max_states if stop is None else stop
        largest_block = -(-_BLOCK_PAIRS // len(self.task.actions))
        with progress("Finding states") as update:
            while self.expanded < min(stop, self.known.size):
                before = self.known.size
                try:
                    with self.pace.slice() as size:
                        self._expand_blocks(self._blocks(min(size, largest_block), stop))
                except MemoryError:
                    self.limits.refuse_memory(self.known.keys[: self.known.size])
                self._check_size(is_growing=self.known.size > before)
                update(self.expanded, f"{self.known.size:,} found")

    def _blocks(self, size: int, stop: int) -> list[tuple[int, int]]:
        """Choose each thread's range of rows. A lone thread may go on to the states that it finds itself."""
        first = self.expanded
        # Which junctions pay is settled by one thread, so that it is the same for any number of them.
        threads = 1 if self.expanders[0].merger.is_on_trial else len(self.expanders)
        waiting = min(self.known.size, stop) - first
        if threads == 1 or waiting < size / 16:
            return [(first, min(first + (size if threads == 1 else size // 8), stop))]
        edges = [first + min(waiting, size * threads) * i // threads for i in range(threads + 1)]
        return list(itertools.pairwise(edges))

    def _expand_blocks(self, blocks: list[tuple[int, int]]) -> None:
        """Expand each block of states on its own thread, and add the results to the table in the blocks' order."""
        working = self.expanders[: len(blocks)]
        before = self.known.size
        for expander, (first, stop) in zip(working, blocks):
            expander.next_row = first
            expander.stop = stop
            expander.n_rows = expander.n_pairs = expander.n_successors = 0
            _reserve(expander, _BY_STATE, stop - first)
            _reserve(expander, _BY_PAIR, (stop - first) * len(self.task.actions))
        parts = run_together([functools.partial(self._expand_block, expander) for expander in working])
        jobs = []
        for expander, part in zip(working, parts):
            rows = self._merge(expander)
            places = {name: self.columns[name].lengthen(len(entries)) for name, entries in part.items()}
            jobs.append(functools.partial(self._store, part, places, before, rows))
        if len(jobs) > 1:
            run_together(jobs)
        else:
            jobs[0]()
        self.expanded += sum(expander.n_rows for expander in working)
        self._states += working[0].n_rows
        for expander in self.expanders[1:]:
            expander.merger.follow(working[0].merger)

    def _run_expander(self, expander: Expander) -> None:
        """Run one thread's kernel to its end, making room whenever it asks."""
        fresh = expander.fresh
        merger = expander.merger
        is_timed = expander is self.expanders[0] and self.known.size > 0
        began = time.thread_time()

        def attend() -> None:
            stop_if_interrupted()
            self._check_call(expander)
            if is_timed:
                self._check_time(self._seconds + time.thread_time() - began)

        merger.attend = attend
        try:
            while True:
                _reserve(expander, ("place",), self.known.size + len(fresh.keys))
                _reserve(expander, _BY_SUCCESSOR, expander.n_successors + BATCH)
                if expander.n_runs == expander.pause:
                    expander.pause += merger.runs_per_check
                if expand.expand(expander):
                    break
                attend()
                if fresh.room() < BATCH:
                    self.limits.check(fresh.keys[: fresh.size], 4 * fresh.keys.nbytes)
                    fresh.grow()
        finally:
            merger.attend = None  # It would keep the table alive.
        if is_timed:
            self._seconds += time.thread_time() - began

    def _check_call(self, expander: Expander) -> None:
        """Refuse the call in hand if it has too many outcomes, or clearly will."""
        merger = expander.merger
        runs = merger.runs_in_call if expander.is_merged else expander.runs
        if runs > MAX_RUNS:
            self._refuse_outcomes(expander, f"more than {MAX_RUNS:,}")
        if runs // merger.runs_per_check == _LONG_CALL and not (expander.is_merged and merger.is_paying):
            estimate = runs_per_call(self.task, expander.state, expander.action[expander.n_pairs - 1])
            if estimate > 2 * MAX_RUNS:
                self._refuse_outcomes(expander, f"about {estimate:.1e}")

    def _check_time(self, seconds: float) -> None:
        """Now and then, refuse if the whole would take too long, at the speed of the first thread's `seconds`."""
        if seconds < self._next_estimate:
            return
        self._next_estimate = 4 * seconds
        first = self.expanders[0]
        speed = Speed(
            seconds,
            self._states + first.n_rows - 1 + first.choice / first.n_choices,
            first.n_runs + first.merger.n_runs,
            len(self.expanders),
            first.is_merged and first.merger.is_paying,
        )
        keys = np.concatenate([index.keys[: index.size] for index in (self.known, first.fresh)])
        self.limits.check_time(self.policy if self._stop is None else None, keys[: self._stop], speed)

    def _expand_block(self, expander: Expander) -> dict[str, np.ndarray]:
        """Return the entries that one thread adds to the columns, with places counted from its own first."""
        self._run_expander(expander)
        rows = slice(expander.n_rows)
        pairs = slice(expander.n_pairs)
        length = expander.length[pairs]
        shared = expander.shared[pairs]
        seen = np.zeros(4093, np.int64)
        distinct = expand.share_probabilities(length, expander.probability, shared, seen)
        by_pair = ["action", "reward", "ending", "shared"]
        if expander.follows_policy:
            by_pair.append("weight")
        return {name: getattr(expander, name)[pairs] for name in by_pair} | {
            "player": expander.player[rows],
            "first_pair": expander.last_pair[rows],
            "first_successor": np.cumsum(length, out=length),
            "successor": expander.successor[: expander.n_successors],
            "probability": expander.probability[:distinct],
        }

    def _merge(self, expander: Expander) -> np.ndarray:
        """Move a thread's fresh states to the known ones, and return their rows there."""
        rows = self.known.extend(expander.fresh.keys[: expander.fresh.size])
        expander.fresh.clear()
        return rows

    def _store(
        self, part: dict[str, np.ndarray], places: dict[str, int], before: int, rows: np.ndarray
    ) -> None:
        """Write one thread's entries into the columns, at the given `places`."""
        expand.renumber(part["successor"], before, rows)
        part["first_pair"] += places["action"]
        part["first_successor"] += places["successor"]
        part["shared"] += places["probability"]
        for name, entries in part.items():
            if name not in ("player", "ending") or entries.any():  # Zeros left unwritten take no memory.
                self.columns[name].view()[places[name] :][: len(entries)] = entries

    def _check_size(self, is_growing: bool) -> None:
        keys = self.known.keys[: self.known.size]
        successors = self.columns["successor"].size
        if successors > _LARGE and is_growing and not self._looked_ahead:
            self._looked_ahead = True
            self.limits.look_ahead(self.policy, keys, successors / self.expanded)
        # Solving needs about as much again.
        self.limits.check(keys, sum(column.nbytes for column in self.columns.values()) + 3 * keys.nbytes)

    def _refuse_outcomes(self, expander: Expander, how_many: str) -> NoReturn:
        action = expander.action[expander.n_pairs - 1]
        method = where = "start"
        if action != START:
            state = self.task.codec.decode(expander.state)
            method = "step"
            where = f"step, in state {brief(state)} with action {self.task.actions[action]!r},"
        message = (
            f"{where} has {how_many} outcomes, too many to list.\n"
            "Make fewer draws in one call (rng.binomial or a po.Distribution can stand for many), "
            f"{self.limits.way_out}"
        )
        function = getattr(self.task.problem, method, None)
        raise TooLargeError(place_of(function).say(message) if function else message)


def _reserve(expander: Expander, names: tuple[str, ...], size: int) -> None:
    """Make the named arrays hold at least `size` entries."""
    for name in names:
        length = len(getattr(expander, name))
        if length < size:
            lengthen(expander, max(size, 2 * length), name)
