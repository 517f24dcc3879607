"""Running generated programs both compiled and in the interpreter, on states that the trial never sees."""

import importlib.util
import math
import random
import sys
import warnings
from typing import NamedTuple

import numpy as np

from playout.errors import InterpretedWarning, ModelError
from playout.problems.load import prepare
from playout.runtime.interpreter import Interpreter
from tests.compiler.generated import writer

CALLS = 40
PROGRAMS_PER_MODEL = 8  # They share the cost of compiling a model's entries.
_LARGE_INTS = 100, -128, 255, 2**31, -(2**31) - 1, 2**53 + 1, 2**62, -(2**63)
_FLOATS = 0.0, 0.1, 0.5, -0.5, 1.0, 1.5, 2.5, -2.5, 0.15, 2.675, -7.3, 1e-9, 1e16


class Verdict(NamedTuple):
    seed: int
    outcome: str  # "compiled", "interpreted" or "differing".
    detail: str = ""
    compiled_calls: int = 0  # Of `CALLS`. Compiled code handed the others to the interpreter.


def batches(seeds):
    """The seeds, in groups that can share a model."""
    groups = [[seed for seed in seeds if writer.uses_numpy(seed) == wanted] for wanted in (False, True)]
    starts = range(0, max(map(len, groups)), PROGRAMS_PER_MODEL)
    return [batch for at in starts for group in groups if (batch := group[at : at + PROGRAMS_PER_MODEL])]


def compare(seeds, folder):
    """A verdict on each program of one batch. The model's source is written in `folder`."""
    path = folder / f"generated_{'_'.join(map(str, seeds))}.py"
    path.write_text(writer.model(seeds))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", InterpretedWarning)
        task = prepare(_imported(path).Generated())
        if task.route == "compiled":
            return [_verdict(task, action, seed) for action, seed in enumerate(seeds)]
    reason = str(caught[-1].message) if caught else ""
    if len(seeds) == 1:
        return [Verdict(seeds[0], "interpreted", reason)]
    if (blamed := _blamed(path, reason)) is not None:
        return [Verdict(blamed, "interpreted", reason), *compare([s for s in seeds if s != blamed], folder)]
    return compare(seeds[: len(seeds) // 2], folder) + compare(seeds[len(seeds) // 2 :], folder)


def _imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _blamed(path, warning):
    """The seed of the program that holds the line which a warning names, if one does."""
    if f"{path.name}:" not in warning:
        return None
    line = int(warning.split(f"{path.name}:")[1].split(":")[0])
    _, is_in_program, rest = "\n".join(path.read_text().splitlines()[:line]).rpartition("def program_")
    return int(rest.partition("(")[0]) if is_in_program else None


def _verdict(task, action, seed):
    sim, codec, chooser = task.simulator(), task.codec, random.Random(seed)
    reference, fallback = Interpreter(task.problem, task.actions), task.program.interpreter
    handed_over = []
    fallback.step = lambda *arguments: handed_over.append(1) or reference.step(*arguments)

    def interpreted():
        state = sim.state.tobytes()
        after, reward, *_ = reference.step(lambda: codec.unpack(state), action, sim.rng, codec.keep)
        return after, reward

    def compiled():
        reward, _ = sim.step(action)
        return sim.state.tobytes(), reward

    def answer(step, state, episode):
        """The next state and the use of the draws, which must be the same exactly, and the reward."""
        sim.state[:] = codec.encode(state)
        sim.rng.restart(seed, 0, episode)
        try:
            after, reward = step()
        except ModelError as error:
            return str(error), 0.0
        return f"{codec.unpack(after)} with draws at {sim.rng.position}", reward

    for episode in range(CALLS):
        state = _rare_state(task.problem.start(None), chooser)
        wanted, found = answer(interpreted, state, episode), answer(compiled, state, episode)
        if wanted[0] != found[0] or not math.isclose(wanted[1], found[1], rel_tol=1e-9, abs_tol=1e-9):
            return Verdict(seed, "differing", f"In {state}\nPython:   {wanted}\nCompiled: {found}")
    return Verdict(seed, "compiled", compiled_calls=CALLS - len(handed_over))


def _rare_state(start, chooser):
    def whole():
        return chooser.choice(_LARGE_INTS) if chooser.random() < 0.03 else chooser.randint(-4, 8)

    row = tuple(whole() for _ in start.row)
    state = start._replace(rare=True, a=whole(), b=whole(), x=chooser.choice(_FLOATS), row=row)
    if hasattr(state, "cells"):
        state.cells[:] = [whole() for _ in state.cells]
        state.board[:] = np.reshape(chooser.choices([0, 0, 1, 1, -1, 2, 5, 100, -128], k=9), (3, 3))
    return state
