"""One run of an agent.

It begins in the interpreter, which shows what the agent keeps in its attributes, and is then compiled for those.
After a compiled call has failed it goes on in the interpreter for a while. NumPy's `exp` and its like may round
otherwise than compiled code, so which steps are interpreted never depends on slices or checkpoints.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.agents import stored
from playout.agents.answers import AgentAnswers
from playout.agents.calls import STEP, Calls, interact, run_loop
from playout.agents.compiled import CompiledAgent
from playout.agents.interpreted import InterpretedAgent
from playout.compiler.agent import AgentScan
from playout.compiler.build import Uncompilable
from playout.compiler.fusion import fuse
from playout.errors import PlayoutError
from playout.parallel import run
from playout.problems.identity.description import Description, digest_of
from playout.runtime.faults import place_of, warn_interpreted
from playout.runtime.interpreter import brief
from playout.runtime.pointer import FunctionPointer
from playout.tabular import limits
from playout.tabular.environment_loop import LONGEST_EPISODE, SPARE_ROWS, EnvironmentLoop
from playout.training.clock import ENDLESS, Clock
from playout.training.learner import Learner, Stage
from playout.training.snapshot import read_fields, restore_fields
from playout.training.world import World
from playout.util.options import real

if TYPE_CHECKING:
    from playout.agents.agent import Agent
    from playout.policies.policy import Policy
    from playout.policies.values import QValues
    from playout.problems.task import Task

_FIRST_STEPS = 32
"""The steps that are interpreted before the agent is compiled."""

_STEPS_AFTER_FAILURE = 256
_BYTES_COPIED_IN_A_CALL = 16_384
"""After a failure the interpreter goes on for at least about as long as it takes to go back to compiled code."""

_SHORTEST_JOURNAL = 1 << 16
_BYTES_COPIED_FOR_A_STEP = 32
_FUSED_FROM = 2_000_000  # Steps. A shorter run would not repay the time that fusing takes.


class AgentLearner(Learner):
    """`interpreted` holds the run's agent. `compiled` is there while compiled code has charge of it."""

    method: Agent
    first_slice = _FIRST_STEPS

    def __init__(self, method: Agent, task: Task, clock: Clock, seed: int) -> None:
        super().__init__(method, task, clock, seed)
        objective = task.objective
        own_discount = getattr(method, "discount", None)
        self.discount = objective.discount if own_discount is None else real("discount", own_discount, 0, 1)
        limits.refuse_unsuited(task, None)
        self.world = World(task, seed)
        sim = self.world.sim
        time_limit = None if objective.horizon else objective.time_limit
        self.loop = EnvironmentLoop(
            task,
            sim,
            clock,
            self.curve,
            long_limit=limits.long_limit(objective, time_limit, self.discount, clock, predicts=False),
            short_limit=ENDLESS,
            follows_growth=not objective.step_limit and own_discount is None,
            seed=seed,
        )
        self.calls = Calls(sim, self.loop.index, sim.has_mask and not task.can_set_state, seed)
        self.interpreted = InterpretedAgent(method, self.discount, self.calls, self._describe)
        self.compiled: CompiledAgent | None = None
        self.compile_at = _FIRST_STEPS
        self._failure: tuple[CompiledAgent, Any] | None = None
        self._has_warned = False
        self._is_fused = False
        self._interpret()
        self.make_room()

    def _describe(self, row: int) -> str:
        words = self.loop.index.keys[row - self.calls.first_row, : self.task.codec.width]
        state = brief(self.task.codec.decode(words))
        return f"in state {state} (row {row}), after {self.clock.steps:,} steps"

    # Running

    def advance(self) -> None:
        self.make_room()
        clock = self.clock
        self.loop.last_episode = clock.max_episodes
        if self.compiled is None and clock.steps >= self.compile_at:
            self._compile()
        if self.compiled is None:
            self.calls.count = 0
            self._play(min(clock.pause_at, self.compile_at))
        else:
            known_steps = clock.max_steps if clock.max_steps != ENDLESS else clock.steps
            if known_steps >= _FUSED_FROM and not self._is_fused:
                self._fuse(self.compiled)
            # Compiled user code may hang, and then Ctrl-C needs it to be on a thread of its own.
            run(self._play_compiled, self.compiled, here=self.world.sim.is_python)
            if self.compiled.failure:
                self._failure = self.compiled, self.compiled.scan.number_classes
                copying = self._table_bytes() // _BYTES_COPIED_IN_A_CALL
                self.compile_at = clock.steps + _STEPS_AFTER_FAILURE + copying
                self._interpret()
        if self.discount == 1 and self.loop.long_limit == LONGEST_EPISODE and not self.task.objective.average:
            limits.refuse_endless(self.task, self.loop, predicts=False)
        if clock.finished:
            if clock.steps <= _FIRST_STEPS:  # The scan refuses foreign randomness, and none has been made.
                AgentScan(self.interpreted.agent, self.interpreted.rng_names, {}, {})
            limits.refuse_continuous(self.task, self.loop)

    def _play(self, stop: int) -> None:
        """Learn until the clock shows `stop`, or until the journal or the index is full."""
        self.loop.stop = min(stop, self.clock.steps + len(self.calls.journal) - self.calls.count)
        run_loop(self.calls)

    def _play_compiled(self, compiled: CompiledAgent) -> None:
        calls = self.calls
        while self.clock.running() and self.loop.index.room() >= SPARE_ROWS and not compiled.failure:
            if calls.count == len(calls.journal):
                self._begin_journal(compiled)
            self._play(self.clock.pause_at)

    def _begin_journal(self, compiled: CompiledAgent) -> None:
        steps = self._table_bytes() // _BYTES_COPIED_FOR_A_STEP
        if steps > len(self.calls.journal):
            self.calls.journal = np.zeros(2 * steps, STEP)
        compiled.copy_agent()

    def _table_bytes(self) -> int:
        return self.calls.n_rows * self.interpreted.bytes_per_row()

    def make_room(self) -> None:
        """Grow whatever the next step could overflow."""
        index = self.loop.index
        rows = len(index.keys)
        if index.room() < SPARE_ROWS:
            limits.refuse_continuous(self.task, self.loop)
            rows *= 4 if rows < 100_000 else 2
        if rows + 1 > len(self.calls.is_open):
            masks = 9 * self.calls.n_actions if self.calls.has_mask else 0
            limits.require_memory(self.task, index, 4 * self.interpreted.bytes_per_row() + masks, rows)
            index.grow(rows)
            self.calls.grow(rows + 1)
            self.interpreted.grow(rows + 1)
            if self.compiled:
                self.compiled.follow_growth()
                self._begin_journal(self.compiled)

    # Moving between the interpreter and compiled code

    def _interpret(self) -> None:
        calls = self.calls
        self.compiled = None
        calls.is_interpreted = True
        calls.length_words = np.zeros(0, np.int64)
        if not len(calls.journal):
            calls.journal = np.zeros(_SHORTEST_JOURNAL, STEP)
        entries = self.interpreted.entries()
        calls.point_to({name: FunctionPointer.python(entry) for name, entry in entries.items()})
        calls.loop_pointer = FunctionPointer(interact, self.loop)

    def _compile(self) -> None:
        """A failure that only showed what else an attribute can hold is worth no warning."""
        name = self.method.name
        try:
            compiled = CompiledAgent(self.interpreted, self._stop)
        except Uncompilable as failure:
            failure.warn(name, place_of(self.interpreted.agent.update))
            self.compile_at = ENDLESS
            return
        if self._failure and not self._has_warned:
            failed, classes = self._failure
            if failed.failure and classes == compiled.scan.number_classes:
                self._has_warned = True
                warn_interpreted(failed.failure[0], f"part of {name}", failed.failure[1])
        self._failure = None
        self.compiled = compiled
        self.calls.point_to(compiled.pointers)
        self.calls.is_interpreted = False
        self._is_fused = False
        self._begin_journal(compiled)

    def _stop(self) -> None:
        self.loop.stop = 0

    def _fuse(self, compiled: CompiledAgent) -> None:
        calls = self.calls
        sim = self.world.sim
        callees: dict[str, Any] = {name: (pointer, calls) for name, pointer in compiled.pointers.items()}
        if self.task.can_set_state and not sim.is_python:
            callees["step"] = sim.step_pointer, sim
        calls.loop_pointer = fuse(FunctionPointer(interact, self.loop), calls, callees)
        self._is_fused = True

    def _settled(self) -> InterpretedAgent:
        """The agent, with its Python object up to date."""
        if self.compiled and not self.compiled.failure:
            self.compiled.publish()
        self.interpreted.show_tables()
        return self.interpreted

    # Checkpoints

    def state(self) -> dict[str, Any]:
        return self.world.state() | read_fields(self, stored.FIELDS) | stored.agent_state(self._settled())

    def restore(self, state: dict[str, Any]) -> None:
        rows = len(state["calls.is_open"])
        self.calls.grow(rows)
        self.interpreted.grow(rows)
        restore_fields(self, stored.FIELDS, state)
        stored.restore_agent(self.interpreted, state)
        if not self.clock.finished and not self.world.restore(state):
            self.loop.length = 0

    def start_from(self, earlier: Any) -> None:
        """Take up the tables and the other attributes, but keep whatever this agent's options set otherwise."""
        if not isinstance(earlier, AgentLearner) or (
            earlier.method.name != self.method.name
            or earlier.interpreted.tables.keys() != self.interpreted.tables.keys()
        ):
            raise self._cannot_start_from(earlier)
        if self.seed == earlier.seed:
            self.world.go_on_from(earlier.world)
        state = earlier.state() | self.world.state()
        state.update({"compile_at": _FIRST_STEPS, "walk.age": 0})
        if self.seed != earlier.seed:
            state["calls.position"] = self.calls.rng.position
        stored.drop_replaced_settings(state, earlier.interpreted, self.interpreted)
        self.restore(state)

    def identity(self) -> dict[str, Any]:
        """The options that are plain values, and a digest of all the code and data that the agent reaches."""
        described = Description([self.method], self.interpreted.rng_names)
        if described.unreadable:
            raise PlayoutError(
                f"A run of {self.method.name} cannot be checkpointed: "
                f"playout cannot see into {described.unreadable[0]}."
            )
        options = {name: x for name, x in self.method.settings().items() if isinstance(x, int | float | str)}
        digest = digest_of({"agent": described.trees[0], "files": described.files()})
        return options | {"the digest of the agent's code and data": digest}

    # Results

    @cached_property
    def answers(self) -> AgentAnswers:
        return AgentAnswers(self.task, self.loop.index, self._settled())

    def agent(self) -> Agent:
        """The agent as it is now, with its tables by the problem's own labels."""
        return self.answers.agent()

    def policy(self) -> Policy:
        return self.answers.greedy() if self.interpreted.has_q else self.behavior()

    def behavior(self) -> Policy:
        return self.answers.sampled_behavior

    def q(self) -> QValues | None:
        return self.answers.q() if self.interpreted.has_q else None

    def stage(self) -> Stage:
        answers = AgentAnswers(self.task, self.loop.index, self._settled(), frozen=True)
        if not self.interpreted.has_q:
            return Stage(self.clock.steps, self.clock.episodes, answers.sampled_behavior, None)
        q = answers.q()
        q.layers = [q.layers[step] for step in range(len(q.layers))]
        return Stage(self.clock.steps, self.clock.episodes, answers.greedy(), q)

    def facts(self) -> dict[str, str]:
        return {"states met": f"{np.count_nonzero(self.calls.is_open):,}"}
