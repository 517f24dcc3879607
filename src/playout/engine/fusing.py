"""Compiling a loop once more with a model's code inside it, for loops whose time goes on the calls."""

from types import SimpleNamespace
from typing import Any

from numba import typeof

from playout.engine.build import Uncompilable, build
from playout.engine.cache import digest, source_digest
from playout.engine.codec import Packed
from playout.engine.entry import Entry
from playout.engine.pipeline import glue
from playout.engine.program import Program, _entries
from playout.engine.simulator import Simulator
from playout.engine.struct import Struct, StructType
from playout.engine.words import type_key


def fuse(program: Program, function: Any, sim: Simulator, owner: Struct) -> Entry:
    """`Entry(function, sim)` for one of the program's simulators, with its entries inlined if they can be.

    The source and the results are the same. It takes about a second to compile, once for each model.
    """
    if not program.is_compiled:
        return Entry(function, sim)
    assert isinstance(program.codec, Packed) and isinstance(program.actions.codec, Packed)
    layouts = program.codec.layout, program.actions.codec.layout
    sources = function.__qualname__, source_digest(function.__module__), source_digest(__name__)
    key = digest(program._code, [type_key(layout) for layout in layouts], sim.has_mask, sim.is_game, sources)
    # The same memory under another type. A class from outside playout keeps its methods out of the kernel cache.
    cls = type(f"Fused_{key}", (Simulator,), {"__module__": "fused"})
    model = typeof(sim.step_entry.data), sim._layout["step_entry"][1] + 1
    fused: Any = SimpleNamespace(_numba_type_=StructType(cls, sim._layout | {"model": model}))

    def define() -> tuple[dict[str, Any], None]:
        for name, method in _methods(_entries(*layouts, "rng"), sim.has_mask, sim.is_game).items():
            setattr(cls, name, glue(method))
        return {"loop": glue(lambda sim, owner, number: function(sim, owner, number))}, None

    try:
        return Entry(build(key, fused, owner, define).addresses["loop"], sim)
    except Uncompilable:
        return Entry(function, sim)


def _methods(entries: dict[str, Any], has_mask: bool, is_game: bool) -> dict[str, Any]:
    take, allowed, choices, player = (entries[name] for name in ("step", "allowed", "choices", "player"))

    def step(sim: Any, action: int) -> tuple[float, bool]:
        done = take(sim.model, sim, action)
        return sim.reward, done != 0

    return {
        "step": step,
        "allowed": (lambda sim, a: allowed(sim.model, sim, a) != 0) if has_mask else lambda sim, a: True,
        "list_allowed": (lambda sim: choices(sim.model, sim, 0)) if has_mask else lambda sim: sim.n_actions,
        "player": (lambda sim: player(sim.model, sim, 0)) if is_game else lambda sim: 0,
    }
