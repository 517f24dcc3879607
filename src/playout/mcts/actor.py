"""A planner at work inside another kernel, such as the one that scores policies."""

from collections.abc import Callable

import numpy as np

from playout.errors import PlayoutError
from playout.mcts.proofs import choice_in
from playout.mcts.tree import ROOT
from playout.mcts.worker import RUNNING, Worker, work
from playout.parallel import SLICE_SECONDS, stop_if_interrupted
from playout.runtime.index import copy_words, same_words
from playout.runtime.jit import compiler
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.simulator import Actor, Simulator, private
from playout.runtime.struct import Struct


def compiled_actor(sim: Simulator, worker: Worker, seed: int) -> Actor:
    """An actor that calls Python only within a long search. The worker must have `sim`'s encoding and actions."""
    data = Struct(worker=worker, seed=seed, pause=FunctionPointer.python(lambda *_: stop_if_interrupted()))
    return _actor(sim, FunctionPointer(_reset, data), FunctionPointer(_decide, data))


def python_actor(sim: Simulator, reset: Callable[[int], None], decide: Callable[[int], int]) -> Actor:
    """An actor that calls `reset(episode)` before each episode, and `decide(step)` for each action."""
    return _actor(
        sim,
        FunctionPointer.python(lambda _, episode: reset(episode)),
        FunctionPointer.python(lambda _, step: decide(step)),
    )


def _actor(sim: Simulator, reset: FunctionPointer, decide: FunctionPointer) -> Actor:
    # The last answer is kept, so that asking for the probabilities and then acting take one search, and agree.
    memo = Struct(reset=reset, decide=decide, state=private(len(sim.state)), step=-1, action=0)
    return Actor(sim, FunctionPointer(_act, memo), begin=FunctionPointer(_begin, memo))


@compiler()
def _begin(memo: Struct, actor: Actor, _: int) -> int:
    memo.step = -1
    return call(memo.reset, memo, np.int64(actor.rng.bits()))


@compiler()
def _act(memo: Struct, actor: Actor, step: int) -> int:
    sim = actor.sim
    if sim.list_allowed() == 1:
        return sim.choices[0]
    if step != memo.step or not same_words(memo.state, sim.state):
        copy_words(memo.state, sim.state)
        memo.action = call(memo.decide, memo, step)
        memo.step = step
        if not sim.allowed(memo.action):
            raise PlayoutError(
                "The planner's problem allows an action that the problem being played does not."
            )
    return memo.action


@compiler()
def _reset(data: Struct, _: Struct, episode: int) -> int:
    data.worker.reset(data.seed, episode)
    return 0


@compiler()
def _decide(data: Struct, memo: Struct, step: int) -> np.int64:
    data.worker.request(memo.state, step)
    work(data.worker, SLICE_SECONDS)
    while data.worker.status == RUNNING:
        call(data.pause, data, 0)
        work(data.worker, SLICE_SECONDS)
    searcher = data.worker.searcher
    return np.int64(searcher.tree.edges[choice_in(searcher, ROOT)].action)
