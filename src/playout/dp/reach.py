"""Finding the reachable states breadth first, on all cores, in an order that no thread count changes."""

import functools
import itertools
from typing import NoReturn

import numpy as np

from playout.dp import expand
from playout.dp.expand import Expander
from playout.engine.codec import Listed
from playout.engine.faults import place_of
from playout.engine.index import StateIndex
from playout.engine.interpreted import brief
from playout.engine.random import Random
from playout.engine.running import Pace, run, run_together, thread_count
from playout.engine.tape import MAX_RUNS
from playout.errors import TooLargeError
from playout.memory import available_bytes
from playout.policies.policy import Policy
from playout.policies.uniform import RandomPolicy
from playout.problems.task import Task
from playout.progress import progress

_BY_STATE = ("player", "pair_count")
_BY_PAIR = ("action", "share", "reward", "ending", "successor_count")
_BY_SUCCESSOR = ("successor", "probability")
_BLOCK_PAIRS = 1 << 16  # The most that one thread lists in a round.
_LARGE = 4_000_000  # From this many successors on, it is worth looking ahead for a reason to refuse.


class Reach:
    """The states found so far; the first `expanded` of them have their rows in `columns`."""

    def __init__(self, task: Task, start: np.ndarray | None, policy: Policy | None, max_states: int) -> None:
        self.task, self.max_states, self.policy = task, max_states, policy or RandomPolicy(task)
        self.known, self.pace = StateIndex(task.codec.width), Pace()
        self.expanders = []
        for _ in range(1 if task.is_python or self.policy.is_python else thread_count()):
            sim = task.enumerator()
            if start is not None:
                sim.fix_start(start)
            self.expanders.append(
                Expander(sim, self.policy.actor(sim, weigh=True), policy is not None, self.known)
            )
        first = self.expanders[0]
        self._round([(expand.START, 0)])
        self.start = first.probability[: first.n_successors].copy()
        self.columns = {
            name: getattr(first, name)[:0].copy() for name in _BY_STATE + _BY_PAIR + _BY_SUCCESSOR
        }
        self.expanded, self._looked_ahead = 0, False

    def extend(self, stop: int | None = None) -> None:
        """Expand the states before `stop`, or every state that can be reached."""
        self._looked_ahead |= stop is not None  # Looking ahead knows no horizon.
        stop = self.max_states if stop is None else stop
        with progress("Finding states") as update:
            while self.expanded < min(stop, self.known.size):
                with self.pace.slice() as size:
                    blocks = self._blocks(min(size, -(-_BLOCK_PAIRS // len(self.task.actions))), stop)
                    self._round(blocks)
                for expander in self.expanders[: len(blocks)]:
                    self._keep(expander)
                self._check_size()
                update(self.expanded, f"{self.known.size:,} found")

    def _blocks(self, size: int, stop: int) -> list[tuple[int, int]]:
        """Each thread's rows. A lone thread may go on to the states that it finds itself."""
        first, threads = self.expanded, len(self.expanders)
        waiting = min(self.known.size, stop) - first
        if threads == 1 or waiting < size / 16:
            return [(first, min(first + (size if threads == 1 else size // 8), stop))]
        edges = [first + min(waiting, size * threads) * i // threads for i in range(threads + 1)]
        return list(itertools.pairwise(edges))

    def _round(self, blocks: list[tuple[int, int]]) -> None:
        working, before = self.expanders[: len(blocks)], self.known.size
        for expander, (first, stop) in zip(working, blocks):
            expander.row, expander.stop = first, stop
            expander.n_rows = expander.n_pairs = expander.n_successors = 0
            _reserve(expander, _BY_STATE, stop - first)
            _reserve(expander, _BY_PAIR, (stop - first) * len(self.task.actions))
        run_together([functools.partial(self._work, expander) for expander in working])
        for expander in working:
            if self.known.room() < expander.fresh.size:
                self.known.grow(max(2 * self.known.size, self.known.size + expander.fresh.size))
            expand.merge(expander, before)

    def _work(self, expander: Expander) -> None:
        while True:
            _reserve(expander, ("place",), self.known.size + len(expander.fresh.keys))
            status = expand.expand(expander)
            if status == expand.FINISHED:
                return
            if status == expand.TOO_MANY_OUTCOMES:
                self._refuse_outcomes(expander)
            if status == expand.NEEDS_SUCCESSORS:
                _reserve(expander, _BY_SUCCESSOR, len(expander.successor) + 1)
            elif expander.fresh.size > self.max_states or not _fits(4 * expander.fresh.keys.nbytes):
                self._refuse(expander.fresh, f"More than {expander.fresh.size - 1:,} states are reachable")
            else:
                expander.fresh.grow()

    def _keep(self, expander: Expander) -> None:
        counts = expander.n_rows, expander.n_pairs, expander.n_successors
        for names, count in zip((_BY_STATE, _BY_PAIR, _BY_SUCCESSOR), counts):
            for name in names:
                column = self.columns[name]
                column.resize(len(column) + count, refcheck=False)  # In place, so never two copies at once.
                column[len(column) - count :] = getattr(expander, name)[:count]
        self.expanded += expander.n_rows

    def _check_size(self) -> None:
        if self.known.size > self.max_states:
            self._refuse(self.known, f"More than {self.max_states:,} states are reachable")
        successors = len(self.columns["successor"])
        if successors > _LARGE and not self._looked_ahead:
            self._looked_ahead = True
            self._look_ahead()
        # Solving needs about as much again.
        if not _fits(sum(column.nbytes for column in self.columns.values()) + 3 * self.known.keys.nbytes):
            self._refuse(
                self.known, f"The table outgrows this machine's memory at {self.known.size:,} states"
            )

    def _look_ahead(self) -> None:
        """Refuse now if sampling meets too many states: it is far quicker than listing their outcomes."""
        seen, sim = StateIndex.of(self.known.keys[: self.known.size]), self.task.simulator()
        actor, rng, pace, tried = self.policy.actor(sim), Random(0, 2), Pace(), 0
        worth = min(20, 2 + len(self.columns["successor"]) / self.expanded / 2)  # Tries for each new state.
        while tried < 200_000 + worth * (seen.size - self.known.size):
            if seen.size > self.max_states or (seen.room() == 0 and not _fits(12 * seen.keys.nbytes)):
                self._refuse(seen, f"More than {min(seen.size - 1, self.max_states):,} states are reachable")
            if seen.room() == 0:
                seen.grow(min(8 * seen.size, self.max_states + 1))
            with pace.slice() as tries:
                tried += run(expand.wander, sim, actor, rng, seen, min(tries, 1 << 22))

    def _refuse(self, index: StateIndex, reason: str) -> NoReturn:
        newest_first = index.keys[: index.size][:: -max(1, index.size // 100_000)]
        fields = Listed(self.task.codec, newest_first.copy()).frame()
        name = max(fields, key=lambda name: len(set(map(repr, fields[name].tolist()))))
        values = fields[name]
        span = f" ({values.min():,} to {values.max():,})" if values.dtype.kind in "iuf" else ""
        raise TooLargeError(
            f"{reason}. The field that keeps growing is {name}{span}.\n"
            "Bound it in allowed() or step(), raise max_states, or use a method that samples: "
            "playout learn, playout plan."
        )

    def _refuse_outcomes(self, expander: Expander) -> NoReturn:
        model, where = self.task.problem, "start"
        if expander.current != expand.START:
            state = self.task.codec.decode(expander.words(expander.row))
            where = f"step, in state {brief(state)} with action {self.task.actions[expander.current]!r},"
        message = (
            f"{where} has more than {MAX_RUNS:,} outcomes, too many to list.\n"
            "Make fewer draws in one call (rng.binomial or a po.Distribution can stand for many), or use a method "
            "that samples: playout learn, playout plan."
        )
        function = getattr(model, "start" if expander.current == expand.START else "step", None)
        raise TooLargeError(place_of(function).say(message) if function else message)


def _fits(size: int) -> bool:
    return size < 1 << 26 or size < available_bytes()


def _reserve(expander: Expander, names: tuple[str, ...], size: int) -> None:
    for name in names:
        old = getattr(expander, name)
        if len(old) < size:
            new = np.zeros(max(size, 2 * len(old)), old.dtype)
            new[: len(old)] = old
            setattr(expander, name, new)
