"""The threads of one planner, each with a tree of its own (root parallelisation; Chaslot and others 2008)."""

from __future__ import annotations

import functools
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.compiler.fusion import fuse
from playout.errors import PlayoutError
from playout.mcts.leaves import as_leaf
from playout.mcts.lookahead import measured_limits
from playout.mcts.outline import outline
from playout.mcts.result import Search
from playout.mcts.store import Store, state_bytes
from playout.mcts.thinking import REASONS, UNDER_WAY, Thinker, think
from playout.mcts.tree import CELL_BYTES, MAX_CELLS, Tree
from playout.mcts.walker import Walker, roll_out
from playout.parallel import SLICE_SECONDS, run, run_together
from playout.policies.forms import as_policy
from playout.policies.uniform import RandomPolicy
from playout.problems import load
from playout.runtime.pointer import FunctionPointer
from playout.util.memory import available_bytes
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.mcts.settings import Limits, Settings
    from playout.problems.gym.copies import Copies
    from playout.problems.task import Task


class Recipe:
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


class Crew:
    """Runs one search at a time."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        if has_store := recipe.task.route == "interpreted":  # It forgets states, so it needs its own codec.
            recipe = Recipe(load.prepare(recipe.task.problem), recipe.settings, recipe.limits)
        self.recipe, self.task = recipe, recipe.task
        self.copies: Copies | None = None
        if not self.task.can_set_state:
            from playout.problems.gym import copies

            self.copies = copies.Copies(self.task)
        self.thinkers = [self._thinker(i) for i in range(recipe.threads)]
        self.store = Store(self.task.codec, self.thinkers[0].walker) if has_store else None
        self.forget(seed, 0)

    def _thinker(self, number: int) -> Thinker:
        recipe, settings = self.recipe, self.recipe.settings
        sim = self.copies.sim if self.copies else self.task.simulator()
        walker = Walker(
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
        walker.rollout = FunctionPointer(roll_out, sim)
        if recipe.limits.rollout_depth and not recipe.is_python:
            callees: dict[str, Any] = (
                {} if walker.is_random else {"act": (walker.actor.act_pointer, walker.actor)}
            )
            for name in "step", "choices", "allowed", "player":
                callees[name] = getattr(sim, f"{name}_entry"), sim
            walker.rollout = fuse(walker.rollout, walker, callees)
        share = (recipe.count + number) // recipe.threads
        return Thinker(walker, share, settings.seconds, settings.tolerance)

    def forget(self, seed: int, number: int) -> None:
        """Drop the trees, and move to the random numbers of this seed and number."""
        for i, thinker in enumerate(self.thinkers):
            thinker.forget(seed, number ^ i)
        self.last: tuple[Any, Any] | None = None  # In a game, the last state searched and its action.
        if self.store:
            self.store.clear()

    def warm_up(self) -> None:
        """Load or compile the kernels, so that no search pays for that out of its time."""
        thinker = self.thinkers[0]
        thinker.ask(thinker.walker.root, 0)
        think(thinker, 0.0)
        outline(thinker.walker)

    def measure_limits(self) -> Limits:
        """Settle the lookahead by walks from the start or, in an environment, from where it now is."""
        self.recipe.limits = measured_limits(self.recipe, self.thinkers[0].walker)._replace(is_guess=False)
        for thinker in self.thinkers:
            thinker.walker.keep_to(self.recipe.limits)
        if self.store:
            self.store.clear()
        return self.recipe.limits

    def encode(self, state: Any) -> np.ndarray:
        """The words of a state to plan from."""
        return self.store.encode_root(state) if self.store else self.task.codec.encode(state)

    def search(self, state: Any, words: np.ndarray, step: int, options: dict[str, Any]) -> Search:
        began, working = time.perf_counter(), self.thinkers
        for thinker in working:
            thinker.ask(words, step)
        with progress("Searching", 1) as update:
            while working:
                jobs = [functools.partial(think, thinker, 2 * SLICE_SECONDS) for thinker in working]
                run_together(jobs) if len(jobs) > 1 else run(jobs[0], here=self.recipe.is_python)
                working = [thinker for thinker in working if thinker.status == UNDER_WAY]
                done, seconds = sum(thinker.done for thinker in self.thinkers), time.perf_counter() - began
                share = max(done / self.recipe.count, seconds / (self.recipe.settings.seconds or math.inf))
                update(share, f"{done:,} simulations")
        walkers = [thinker.walker for thinker in self.thinkers]
        largest = max(walker.tree.size for walker in walkers)
        return Search(
            state=state,
            simulations=done,
            reused=sum(thinker.reused for thinker in self.thinkers),
            stopped_by=REASONS[min(thinker.status for thinker in self.thinkers)],
            seconds=max(thinker.elapsed for thinker in self.thinkers),
            depth=sum(walker.tree_steps for walker in walkers) / max(done, 1),
            memory=CELL_BYTES * sum(walker.tree.size for walker in walkers),
            is_full=largest + len(self.task.actions) >= self.recipe.capacity,
            truncated=sum(walker.cuts for walker in walkers) / max(done, 1) * self.recipe.limits.loss,
            options=options,
            _actions=self.task.actions,
            _outlines=[outline(walker) for walker in walkers],
        )
