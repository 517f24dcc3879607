"""The threads of one planner, each with a tree of its own (root parallelisation; Chaslot and others 2008)."""

from __future__ import annotations

import functools
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.compiler.fusion import fuse
from playout.errors import PlayoutError
from playout.loading import as_policy
from playout.mcts.leaf_values import as_leaf
from playout.mcts.lookahead import measured_limits
from playout.mcts.outline import outline
from playout.mcts.result import Search
from playout.mcts.searcher import Searcher, roll_out
from playout.mcts.state_store import StateStore, state_bytes
from playout.mcts.tree import CELL_BYTES, MAX_CELLS, Tree
from playout.mcts.worker import REASONS, UNDER_WAY, Worker, think
from playout.parallel import SLICE_SECONDS, run, run_together
from playout.policies.uniform import RandomPolicy
from playout.problems import load
from playout.runtime.pointer import FunctionPointer
from playout.util.memory import available_bytes
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.mcts.settings import Limits, Settings
    from playout.problems.gym.copies import Copies
    from playout.problems.task import Task


class BoundSettings:
    """What all crews of one planner share: its problem and options, checked and compiled."""

    def __init__(self, task: Task, settings: Settings, limits: Limits | None = None) -> None:
        if not task.can_set_state:
            from playout.problems.gym.copies import copyable

            task = copyable(task)
        self.task, self.settings = task, settings
        self.limits, self.count = limits or settings.limits(task), settings.count(task)
        self.rollout = as_policy("random" if settings.rollout is None else settings.rollout, task)
        self.leaf = None if settings.leaf_value is None else as_leaf(settings.leaf_value, task)
        self.is_python = task.is_python or self.rollout.is_python or bool(self.leaf and self.leaf.is_python)
        self.threads = 1 if self.is_python else min(settings.threads, self.count)
        least = self.threads * CELL_BYTES * (1 + len(task.actions))
        if settings.max_memory < least:
            raise PlayoutError(
                f"max_memory is in bytes, and the root needs {least:,}, not {settings.max_memory:,}."
            )
        memory = max(least, min(settings.max_memory, available_bytes() // 3))
        self.capacity = min(memory // self.threads // (CELL_BYTES + state_bytes(task)), MAX_CELLS)
        self.capacity = max(self.capacity, 1 + len(task.actions))


class RootParallelSearch:
    """Runs one search at a time."""

    def __init__(self, recipe: BoundSettings, seed: int) -> None:
        if has_store := recipe.task.route == "interpreted":  # It forgets states, so it needs its own codec.
            recipe = BoundSettings(load.prepare(recipe.task.problem), recipe.settings, recipe.limits)
        self.recipe, self.task = recipe, recipe.task
        self.copies: Copies | None = None
        if not self.task.can_set_state:
            from playout.problems.gym import copies

            self.copies = copies.Copies(self.task)
        self.workers = [self._new_worker(i) for i in range(recipe.threads)]
        self.store = StateStore(self.task.codec, self.workers[0].searcher) if has_store else None
        self.forget(seed, 0)

    def _new_worker(self, number: int) -> Worker:
        recipe, settings = self.recipe, self.recipe.settings
        sim = self.copies.sim if self.copies else self.task.simulator()
        searcher = Searcher(
            sim,
            Tree(recipe.capacity),
            self.task.objective,
            recipe.limits,
            settings.exploration,
            actor=recipe.rollout.actor(sim),
            is_random=isinstance(recipe.rollout, RandomPolicy),
            leaf=recipe.leaf.reading(sim) if recipe.leaf else None,
            rewind=self.copies.rewind if self.copies else None,
        )
        searcher.rollout = FunctionPointer(roll_out, sim)
        if recipe.limits.rollout_depth and not recipe.is_python:
            callees: dict[str, Any] = (
                {} if searcher.is_random else {"act": (searcher.actor.act_pointer, searcher.actor)}
            )
            for name in "step", "choices", "allowed", "player":
                callees[name] = getattr(sim, f"{name}_pointer"), sim
            searcher.rollout = fuse(searcher.rollout, searcher, callees)
        share = (recipe.count + number) // recipe.threads
        return Worker(searcher, share, settings.seconds, settings.tolerance)

    def forget(self, seed: int, number: int) -> None:
        """Drop the trees, and move to the random numbers of this seed and number."""
        for i, worker in enumerate(self.workers):
            worker.forget(seed, number ^ i)
        self.last: tuple[Any, Any] | None = None  # In a game, the last state searched and its action.
        if self.store:
            self.store.clear()

    def warm_up(self) -> None:
        """Load or compile the kernels, so that no search pays for that out of its time."""
        worker = self.workers[0]
        worker.ask(worker.searcher.root, 0)
        think(worker, 0.0)
        outline(worker.searcher)

    def measure_limits(self) -> Limits:
        """Settle the lookahead by walks from the start or, in an environment, from where it now is."""
        self.recipe.limits = measured_limits(self.recipe, self.workers[0].searcher)._replace(is_guess=False)
        for worker in self.workers:
            worker.searcher.keep_to(self.recipe.limits)
        if self.store:
            self.store.clear()
        return self.recipe.limits

    def encode(self, state: Any) -> np.ndarray:
        """The words of a state to plan from."""
        return self.store.encode_root(state) if self.store else self.task.codec.encode(state)

    def search(self, state: Any, words: np.ndarray, step: int, options: dict[str, Any]) -> Search:
        began, working = time.perf_counter(), self.workers
        for worker in working:
            worker.ask(words, step)
        with progress("Searching", 1) as update:
            while working:
                jobs = [functools.partial(think, worker, 2 * SLICE_SECONDS) for worker in working]
                run_together(jobs) if len(jobs) > 1 else run(jobs[0], here=self.recipe.is_python)
                working = [worker for worker in working if worker.status == UNDER_WAY]
                done, seconds = sum(worker.done for worker in self.workers), time.perf_counter() - began
                share = max(done / self.recipe.count, seconds / (self.recipe.settings.seconds or math.inf))
                update(share, f"{done:,} simulations")
        searchers = [worker.searcher for worker in self.workers]
        largest = max(searcher.tree.size for searcher in searchers)
        return Search(
            state=state,
            simulations=done,
            reused=sum(worker.reused for worker in self.workers),
            stopped_by=REASONS[min(worker.status for worker in self.workers)],
            seconds=max(worker.elapsed for worker in self.workers),
            depth=sum(searcher.tree_steps for searcher in searchers) / max(done, 1),
            memory=CELL_BYTES * sum(searcher.tree.size for searcher in searchers),
            is_full=largest + len(self.task.actions) >= self.recipe.capacity,
            truncated=sum(searcher.cuts for searcher in searchers) / max(done, 1) * self.recipe.limits.loss,
            options=options,
            _actions=self.task.actions,
            _outlines=[outline(searcher) for searcher in searchers],
        )
