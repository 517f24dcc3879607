"""Finding the reachable states breadth first, on all cores, in an order that no thread count changes."""

import functools
import itertools
from typing import NoReturn

import numpy as np

from playout.dp.enumeration import expand
from playout.dp.enumeration.expand import BATCH, START, Expander
from playout.dp.enumeration.limits import Limits
from playout.dp.enumeration.tails import TailCut
from playout.errors import TooLargeError
from playout.parallel import Pace, run_together, thread_count
from playout.policies.policy import Policy
from playout.policies.uniform import RandomPolicy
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
        self.expanders = []
        for _ in range(1 if task.is_python or self.policy.is_python else thread_count()):
            sim = task.enumerator()
            sim.tape.tail = tail
            if start is not None:
                sim.fix_start(start)
            actor = self.policy.actor(sim, with_probabilities=True)
            self.expanders.append(Expander(sim, actor, policy is not None, self.known))
        first = self.expanders[0]
        first.open_pair(START)
        run_together([functools.partial(self._run_expander, first)])
        self._merge(first)
        self.start = first.probability[: first.n_successors].copy()

    @property
    def cut(self) -> TailCut:
        """What has been left out of the tails of draws."""
        return TailCut(
            self.expanders[0].sim.tape.tail,
            max(expander.sim.tape.absorbed for expander in self.expanders),
            max(expander.most_contrast for expander in self.expanders),
        )

    def extend(self, stop: int | None = None) -> None:
        """Expand the states before `stop`, or every state that can be reached."""
        self._looked_ahead |= stop is not None  # Looking ahead knows no horizon.
        stop = self.limits.max_states if stop is None else stop
        largest_block = -(-_BLOCK_PAIRS // len(self.task.actions))
        with progress("Finding states") as update:
            while self.expanded < min(stop, self.known.size):
                try:
                    with self.pace.slice() as size:
                        self._expand_blocks(self._blocks(min(size, largest_block), stop))
                except MemoryError:
                    self.limits.refuse_memory(self.known.keys[: self.known.size])
                self._check_size()
                update(self.expanded, f"{self.known.size:,} found")

    def _blocks(self, size: int, stop: int) -> list[tuple[int, int]]:
        """Choose each thread's range of rows. A lone thread may go on to the states that it finds itself."""
        first = self.expanded
        threads = len(self.expanders)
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

    def _run_expander(self, expander: Expander) -> None:
        """Run one thread's kernel to its end, making room whenever it asks."""
        fresh = expander.fresh
        while True:
            _reserve(expander, ("place",), self.known.size + len(fresh.keys))
            _reserve(expander, _BY_SUCCESSOR, expander.n_successors + BATCH)
            status = expand.expand(expander)
            if status == expand.FINISHED:
                return
            if status == expand.TOO_MANY_OUTCOMES:
                self._refuse_outcomes(expander)
            if fresh.room() < BATCH:
                self.limits.check(fresh.keys[: fresh.size], 4 * fresh.keys.nbytes)
                fresh.grow()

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

    def _check_size(self) -> None:
        keys = self.known.keys[: self.known.size]
        successors = self.columns["successor"].size
        if successors > _LARGE and not self._looked_ahead:
            self._looked_ahead = True
            self.limits.look_ahead(self.policy, keys, successors / self.expanded)
        # Solving needs about as much again.
        self.limits.check(keys, sum(column.nbytes for column in self.columns.values()) + 3 * keys.nbytes)

    def _refuse_outcomes(self, expander: Expander) -> NoReturn:
        action = expander.action[expander.n_pairs - 1]
        method = where = "start"
        if action != START:
            state = self.task.codec.decode(expander.state)
            method = "step"
            where = f"step, in state {brief(state)} with action {self.task.actions[action]!r},"
        message = (
            f"{where} has more than {MAX_RUNS:,} outcomes, too many to list.\n"
            "Make fewer draws in one call (rng.binomial or a po.Distribution can stand for many), or use a method "
            "that samples: playout learn, playout plan."
        )
        function = getattr(self.task.problem, method, None)
        raise TooLargeError(place_of(function).say(message) if function else message)


def _reserve(expander: Expander, names: tuple[str, ...], size: int) -> None:
    """Make the named arrays hold at least `size` entries."""
    for name in names:
        length = len(getattr(expander, name))
        if length < size:
            lengthen(expander, max(size, 2 * length), name)
