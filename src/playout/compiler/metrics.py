"""Compiled code for the metrics that a model's `step` returns as its fourth value."""

import math
from typing import Any

from playout.compiler.copies import Copies
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.maths import SUBSTITUTES
from playout.compiler.language.operations import compiled_lambda


def metric_functions(copies: Copies, names: tuple[str, ...]) -> tuple[Any, Any]:
    """`are_sound(outcome, sim)` and `add(outcome, sim)`, for what `step` returned.

    They look at the numbers only if the simulator has a place for them, so that those cost nothing elsewhere.
    """
    if not names:
        return compiled_lambda("outcome, sim", "len(outcome) == 3"), compiled_lambda("outcome, sim", "None")
    count = len(names)
    items = {f"item_{i}": copies.item(name) for i, name in enumerate(names)}
    numbers = "".join(f"number({item}(metrics)), " for item in items)
    numbers_of = compiled_lambda("metrics", f"({numbers})", number=SUBSTITUTES[float], **items)

    @inline_jit
    def are_sound(outcome: Any, sim: Any) -> bool:
        is_sound = len(outcome[3]) == count
        if len(sim.metrics):
            for number in numbers_of(outcome[3]):
                is_sound &= abs(number) < math.inf
        return is_sound

    @inline_jit
    def add(outcome: Any, sim: Any) -> None:
        totals = sim.metrics
        if len(totals):
            numbers = numbers_of(outcome[3])
            for i in range(count):
                totals[i] += numbers[i]

    return are_sound, add
