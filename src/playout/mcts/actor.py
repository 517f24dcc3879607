"""A planner at work inside another kernel, such as the one that scores policies."""

from collections.abc import Callable

import numpy as np

from playout.errors import PlayoutError
from playout.mcts.worker import UNDER_WAY, Worker, think
from playout.parallel import SLICE_SECONDS, stop_if_interrupted
from playout.runtime.index import copy_words, same_words
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.simulator import Actor, Simulator, private
from playout.runtime.struct import Struct


def compiled_actor(sim: Simulator, worker: Worker, seed: int) -> Actor:
    """An actor that calls Python only within a long search. The worker must have `sim`'s words and actions."""
    data = Struct(worker=worker, seed=seed, pause=FunctionPointer.python(lambda *_: stop_if_interrupted()))
    return _actor(sim, FunctionPointer(_forget, data), FunctionPointer(_decide, data))


def python_actor(sim: Simulator, forget: Callable[[int], None], decide: Callable[[int], int]) -> Actor:
    """An actor that calls `forget(number)` before each episode, and `decide(step)` for each action."""
    return _actor(
        sim,
        FunctionPointer.python(lambda _, number: forget(number)),
        FunctionPointer.python(lambda _, step: decide(step)),
    )


def _actor(sim: Simulator, forget: FunctionPointer, decide: FunctionPointer) -> Actor:
    # The last answer is kept, so that weighing the actions and then acting take one search, and agree.
    last = Struct(forget=forget, decide=decide, state=private(len(sim.state)), step=-1, action=0)
    return Actor(sim, FunctionPointer(_act, last), begin=FunctionPointer(_begin, last))


@compiler()
def _begin(last: Struct, actor: Actor, _: int) -> int:
    last.step = -1
    return call(last.forget, last, np.int64(actor.rng.bits()))


@compiler()
def _act(last: Struct, actor: Actor, step: int) -> int:
    sim = actor.sim
    if sim.list_allowed() == 1:
        return sim.choices[0]
    if step != last.step or not same_words(last.state, sim.state):
        copy_words(last.state, sim.state)
        last.action = call(last.decide, last, step)
        last.step = step
        if not sim.allowed(last.action):
            raise PlayoutError(
                "The planner's problem allows an action that the problem being played does not."
            )
    return last.action


@compiler()
def _forget(data: Struct, _: Struct, number: int) -> int:
    data.worker.forget(data.seed, number)
    return 0


@compiler()
def _decide(data: Struct, last: Struct, step: int) -> np.int64:
    data.worker.ask(last.state, step)
    think(data.worker, SLICE_SECONDS)
    while data.worker.status == UNDER_WAY:
        call(data.pause, data, 0)
        think(data.worker, SLICE_SECONDS)
    tree = data.worker.searcher.tree
    return np.int64(tree.edges[tree.favourite(0)].action)
