"""A problem whose dynamics depend on the step, as one whose states are pairs `(state, step)`.

The unrolled problem ends by itself and needs no horizon, so every exact method applies to it as it is.
"""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from typing import Any

import numpy as np

from playout.dp.enumeration.table import EnumeratedTable, enumerate_table
from playout.errors import PlayoutError
from playout.policies.policy import Policy
from playout.problems.task import Identity, Task
from playout.runtime.codec import Codec, codec_for
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler, inlined
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

_SPARE_STATES = 100_000  # Up to this many pairs, it is worth giving every state a value at every step.
_SPARE_FACTOR = 4  # Nor may those outnumber the pairs that episodes reach by more than this.
_FEW_STATES = 1000


def unrolled(task: Task) -> Task:
    """The task that exact methods list in place of this one."""
    return Unrolled(task) if task.uses_step else task


def unrolled_policy(policy: Policy, task: Task) -> Policy:
    """A bound policy, for the task that `unrolled` gave."""
    return _UnrolledPolicy(policy) if isinstance(task, Unrolled) else policy


def enumerate_every_step(task: Task, **options: Any) -> EnumeratedTable:
    """`enumerate_table` for a task that `unrolled` gave. A small one gets each of its states at every step."""
    if isinstance(task, Unrolled) and options.get("policy") is None:
        with suppress(PlayoutError):  # A fault that an episode can reach is raised again below.
            return enumerate_table(task, spare=task.at_every_step, **options)
    return enumerate_table(task, steps=task.objective.horizon, **options)


class Unrolled(Task):
    """The `original` task, with the step as the last word of each encoded state."""

    def __init__(self, original: Task) -> None:
        objective = original.objective
        self.original = original
        self.horizon = objective.horizon or 0
        self.problem = original.problem
        self.name = original.name
        self.actions = original.actions
        self.route = original.route
        self.is_game = original.is_game
        self.codec = _WithStep(original.codec)
        time_limit = None if objective.step_limit == self.horizon else objective.time_limit
        self.objective = dataclasses.replace(objective, horizon=None, time_limit=time_limit)

    @property
    def identity(self) -> Identity:
        return self.original.identity

    def simulator(self) -> Simulator:
        return self._around(self.original.simulator())

    def enumerator(self) -> Simulator:
        return self._around(self.original.enumerator())

    def _around(self, inner: Simulator) -> Simulator:
        """A simulator that shares its state, its draws and its list of choices with `inner`."""
        data = Struct(inner=inner, horizon=self.horizon, discount=self.objective.discount)
        entries = {"start": _start, "step": _step}
        if inner.has_mask:
            entries |= {"allowed": _allowed, "choices": _choices}
        if inner.is_game:
            entries["player"] = _player
        pointers = {name: FunctionPointer(entry, data) for name, entry in entries.items()}
        sim = Simulator(self.codec.width, len(self.actions), tape=inner.tape, **pointers)
        inner.state = sim.state[:-1]
        inner.rng = sim.rng
        inner.choices = sim.choices
        sim.is_python = inner.is_python
        sim.inner = inner
        return sim

    def companions(self, keys: np.ndarray) -> np.ndarray:
        return self.original.companions(keys)

    def place(self, state: Any) -> np.ndarray:
        return np.append(self.original.place(state), 0)

    def distinct_states(self, keys: np.ndarray) -> tuple[StateIndex, np.ndarray]:
        """The original's states among these encoded pairs, in the order met, and each pair's row among them."""
        index = StateIndex(self.original.codec.width)
        return index, index.extend(keys[:, :-1])

    def at_every_step(self, keys: np.ndarray) -> np.ndarray:
        """Each state of these pairs with every step, or nothing if that would be too many."""
        index, _ = self.distinct_states(keys)
        most = min(_SPARE_STATES // (100 if self.is_python else 1), _SPARE_FACTOR * len(keys) + _FEW_STATES)
        if index.size * self.horizon > most:
            return keys[:0]
        states = np.tile(index.keys[: index.size], (self.horizon, 1))
        return np.column_stack([states, np.repeat(np.arange(self.horizon), index.size)])


@inlined
def _inner(data: Struct, sim: Simulator) -> Simulator:
    data.inner.step_number = sim.state[-1]
    return data.inner


@compiler(_nrt=False)
def _start(data: Struct, sim: Simulator, _: int) -> int:
    data.inner.start()
    sim.state[-1] = 0
    return 0


@compiler(_nrt=False)
def _step(data: Struct, sim: Simulator, action: int) -> int:
    inner = _inner(data, sim)
    sim.state[-1] += 1
    is_last = sim.state[-1] == data.horizon
    reward, done = inner.last_step(action, data.discount) if is_last else inner.step(action)
    sim.reward = reward
    return int(done or is_last)


@compiler(_nrt=False)
def _allowed(data: Struct, sim: Simulator, action: int) -> int:
    return int(_inner(data, sim).allowed(action))


@compiler(_nrt=False)
def _choices(data: Struct, sim: Simulator, _: int) -> int:
    return _inner(data, sim).list_allowed()


@compiler(_nrt=False)
def _player(data: Struct, sim: Simulator, _: int) -> int:
    return data.inner.player()


class _WithStep(Codec):
    """Pairs `(state, step)`, whose states are those of `states`."""

    def __init__(self, states: Codec) -> None:
        self.states = states
        self.width = states.width + 1

    def pack(self, state: Any) -> bytes:
        return self.states.pack(state[0]) + np.int64(state[1]).tobytes()

    def unpack(self, words: bytes) -> Any:
        return self.states.unpack(words[:-8]), int(np.frombuffer(words, np.int64)[-1])

    def columns(self, keys: np.ndarray, name: str = "state") -> dict[str, np.ndarray]:
        return {"step": keys[:, -1]} | self.states.columns(np.ascontiguousarray(keys[:, :-1]), name)

    def plain(self, keys: np.ndarray) -> tuple[Codec, np.ndarray]:
        pairs = self.decode_all(keys)
        codec = codec_for(pairs)
        return codec, codec.encode_all(pairs)

    def describe(self) -> dict[str, Any]:
        raise TypeError("store the codec that plain() gives")


class _UnrolledPolicy(Policy):
    """A policy that finds its step in the state."""

    def __init__(self, original: Policy) -> None:
        self.original = original
        self.actions = original.actions
        self.is_python = original.is_python

    def weights(self, state: Any, step: int) -> np.ndarray:
        return self.original.weights(*state)

    def bind(self, task: Task) -> Policy:
        assert isinstance(task, Unrolled)
        return _UnrolledPolicy(self.original.bind(task.original))

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        inner = self.original.actor(sim.inner, with_probabilities)
        actor = Actor(sim, FunctionPointer(_act, inner), FunctionPointer(_fill_probabilities, inner))
        actor.probabilities = inner.probabilities
        return actor


@compiler(_nrt=False)
def _act(inner: Actor, actor: Actor, _: int) -> int:
    return inner.act(actor.sim.state[-1])


@compiler(_nrt=False)
def _fill_probabilities(inner: Actor, actor: Actor, _: int) -> int:
    inner.fill_probabilities(actor.sim.state[-1])
    return 0
