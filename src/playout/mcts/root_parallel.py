"""Root parallelisation: each thread grows a tree of its own (Chaslot and others 2008)."""

from __future__ import annotations

import functools
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.compiler.fusion import fuse
from playout.mcts import uct
from playout.mcts.lookahead import measured_limits
from playout.mcts.outline import outline
from playout.mcts.proofs import chosen_edge
from playout.mcts.result import Search
from playout.mcts.searcher import Limits, Searcher
from playout.mcts.settings import BoundSettings, guide_discount
from playout.mcts.stakes import Stakes, survey_stakes
from playout.mcts.state_store import StateStore
from playout.mcts.tree import CELL_BYTES, EDGE, Tree
from playout.mcts.worker import PROVEN, RUNNING, STOPPED_BY, Worker, work
from playout.parallel import SLICE_SECONDS, run, run_together
from playout.policies.uniform import RandomPolicy
from playout.problems import load
from playout.runtime.pointer import FunctionPointer
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.problems.gym.copies import Copies


class RootParallelSearch:
    """A worker for each thread. It runs one search at a time, and adds up the workers' trees at the root."""

    def __init__(self, bound: BoundSettings, seed: int) -> None:
        given = bound
        has_store = bound.task.route == "interpreted"
        if has_store:  # The store makes the codec forget states, so the search needs a codec of its own.
            bound = BoundSettings(
                load.prepare(bound.task.problem), bound.settings, bound.limits, bound.stakes
            )
        self.bound = bound
        self.task = bound.task
        self.copies: Copies | None = None
        if not self.task.can_set_state:
            from playout.problems.gym import copies  # Gymnasium is slow to import.

            self.copies = copies.Copies(self.task)
        self.workers = [self._new_worker(thread) for thread in range(bound.threads)]
        self.store = StateStore(self.task.codec, self.workers[0].searcher) if has_store else None
        given.stakes = given.stakes or self._survey_stakes()
        for worker in self.workers:
            worker.surveyed_win, worker.searcher.is_sudden = given.stakes
        self.reset(seed, 0)

    def _survey_stakes(self) -> Stakes:
        if not self.task.is_game or self.task.objective.average or self.copies:
            return Stakes()
        return survey_stakes(self.workers[0].searcher, self.task.is_python)

    def _new_worker(self, thread: int) -> Worker:
        bound = self.bound
        sim = self.copies.sim if self.copies else self.task.simulator()
        searcher = Searcher(
            sim,
            Tree(bound.capacity),
            self.task.objective,
            bound.limits,
            bound.settings.exploration,
            actor=bound.rollout.actor(sim),
            is_random=isinstance(bound.rollout, RandomPolicy),
            leaf=bound.leaf.reading(sim) if bound.leaf else None,
            rewind=self.copies.rewind if self.copies else None,
        )
        if bound.guide:
            _attach_guide(searcher, bound)
        else:
            searcher.simulate = FunctionPointer(uct.simulate, None)
        searcher.rollout = FunctionPointer(uct.follow_rollout_policy, sim)
        if bound.limits.rollout_depth and not bound.is_python:
            searcher.rollout = _fused_rollout(searcher)
        simulations = (bound.max_simulations + thread) // bound.threads
        return Worker(searcher, simulations, bound.settings.seconds, bound.settings.tolerance)

    def reset(self, seed: int, episode: int) -> None:
        """Drop the trees, and move to the random numbers of this seed and episode."""
        for thread, worker in enumerate(self.workers):
            worker.reset(seed, episode ^ thread)
        self.last_move: tuple[Any, Any] | None = None  # In a game, the last state searched and its action.
        if self.store:
            self.store.clear()

    def warm_up(self) -> None:
        """Load or compile the kernels, so that no search pays for that out of its time."""
        worker = self.workers[0]
        worker.request(worker.searcher.root, 0)
        work(worker, 0.0)
        outline(worker.searcher)
        chosen_edge(np.zeros(1, EDGE), 0, 1, math.inf)

    def measure_limits(self) -> Limits:
        """Settle the lookahead by rollouts from the start or, in an environment, from where it now is."""
        limits = measured_limits(self.bound, self.workers[0].searcher)._replace(is_provisional=False)
        self.bound.limits = limits
        for worker in self.workers:
            worker.searcher.set_limits(limits)
        if self.store:
            self.store.clear()
        return limits

    def encode(self, state: Any) -> np.ndarray:
        """Encode a state to plan from."""
        return self.store.encode_root(state) if self.store else self.task.codec.encode(state)

    def search(self, state: Any, encoded: np.ndarray, step: int, options: dict[str, Any]) -> Search:
        """Run all workers from this state until each has stopped, in slices so that Ctrl-C is heard."""
        began = time.perf_counter()
        for worker in self.workers:
            worker.request(encoded, step)
        running = self.workers
        with progress("Searching", 1) as update:
            while running:
                jobs = [functools.partial(work, worker, 2 * SLICE_SECONDS) for worker in running]
                if len(jobs) > 1:
                    run_together(jobs)
                else:
                    run(jobs[0], here=self.bound.is_python)
                is_proven = any(worker.status == PROVEN for worker in running)
                running = [worker for worker in running if worker.status == RUNNING and not is_proven]
                simulations = sum(worker.simulations for worker in self.workers)
                by_count = simulations / self.bound.max_simulations
                by_time = (time.perf_counter() - began) / (self.bound.settings.seconds or math.inf)
                update(max(by_count, by_time), f"{simulations:,} simulations")
        return self._result(state, simulations, options)

    def _result(self, state: Any, simulations: int, options: dict[str, Any]) -> Search:
        searchers = [worker.searcher for worker in self.workers]
        sizes = [searcher.tree.size for searcher in searchers]
        truncations = sum(searcher.truncations for searcher in searchers)
        win = max(searcher.win for searcher in searchers)
        outlines = [outline(searcher) for searcher in searchers]
        for searcher, rows in zip(searchers, outlines):
            if (
                searcher.win != win
            ):  # Another thread has seen a reward that this one's proofs did not allow for.
                rows["plies"] = 0
        return Search(
            state=state,
            simulations=simulations,
            reused=sum(worker.reused for worker in self.workers),
            stopped_by=STOPPED_BY[min(worker.status for worker in self.workers)],
            seconds=max(worker.elapsed for worker in self.workers),
            depth=sum(searcher.tree_steps for searcher in searchers) / max(simulations, 1),
            memory=CELL_BYTES * sum(sizes),
            is_full=max(sizes) + len(self.task.actions) >= self.bound.capacity,
            truncated=truncations / max(simulations, 1) * self.bound.limits.lossy_fraction,
            options=options,
            _actions=self.task.actions,
            _outlines=outlines,
            _win=win,
            _sign=self.task.objective.sign,
        )


def _attach_guide(searcher: Searcher, bound: BoundSettings) -> None:
    from playout.mcts import puct  # A plain search needs no networks.

    assert bound.guide is not None
    searcher.simulate = FunctionPointer(puct.simulate, bound.guide.network_actor(searcher.sim))
    searcher.has_guide = True
    searcher.discount = guide_discount(bound.task.objective)
    if searcher.average:
        searcher.reward_weight = 1 - searcher.discount


def _fused_rollout(searcher: Searcher) -> FunctionPointer:
    """The rollout, compiled as one function with the model's members and the rollout policy."""
    sim, actor = searcher.sim, searcher.actor
    callees: dict[str, Any] = {} if searcher.is_random else {"act": (actor.act_pointer, actor)}
    for name in "step", "choices", "allowed", "player":
        callees[name] = getattr(sim, f"{name}_pointer"), sim
    return fuse(searcher.rollout, searcher, callees)
