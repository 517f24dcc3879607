"""Panels for whatever has a number or an action in each state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from playout.display.maps import draw_actions, draw_values
from playout.display.panel import Panel, label
from playout.display.slices import Slice, View, slices
from playout.dp.tabulate import tabulate
from playout.errors import NotEnumerableError, PlayoutError, TooLargeError
from playout.experiments.record import record
from playout.loading import as_policy
from playout.policies.table import UNKNOWN, TablePolicy
from playout.policies.values import QValues, Values
from playout.problems.load import prepare
from playout.runtime.codec import Listed

MAX_STACKED = 2_000_000  # States times steps, for a map with the step as an axis.
MAX_LISTED = (
    200_000  # A rule is drawn over all states up to this many, and beyond that over those of a short run.
)
RECORDED_STEPS = 20_000


def state_panels(
    view: View,
    policy: TablePolicy | None = None,
    values: Values | None = None,
    errors: Values | None = None,
    visits: np.ndarray | None = None,
    name: str = "value",
) -> list[Panel]:
    """Maps of a policy, of values, or of both if they list the same states."""
    listed = policy.states if policy else values.listed  # type: ignore[union-attr]
    columns = listed.frame()
    steps, when = _steps(len(policy.choices) if policy else len(values.layers), columns, view)  # type: ignore[union-attr]
    if len(steps) > 1:
        columns = {field: np.tile(column, len(steps)) for field, column in columns.items()}
        columns["step"] = np.repeat(steps, len(listed))

    def stacked(layer: Callable[[int], np.ndarray]) -> np.ndarray:
        return np.concatenate([layer(step) for step in steps])

    known = np.ones(len(steps) * len(listed), bool)
    if policy:
        choices = stacked(policy.choices.__getitem__)
        known &= choices != UNKNOWN
    if values is not None:
        numbers = stacked(lambda step: _numbers(values.at(step), view.action))
        spread = None if errors is None else stacked(lambda step: errors.at(step).array)
        known &= np.isfinite(numbers)
    if not known.any():
        return []
    parts = slices(columns, known * (1.0 if visits is None else np.tile(visits, len(steps)) + 1e-12), view)
    panels = []
    peers = np.concatenate([part.rows for part in parts])
    for part in parts:
        remark = "; ".join(filter(None, [part.remark, when]))
        if policy:
            panels.append(_policy_panel(part, choices, policy.actions.labels, policy.is_random, remark))
        if values is not None:
            if errors is not None and part.x and not part.y:
                remark = f"{remark}; with 95% intervals".lstrip("; ")
            title = name.capitalize()
            if view.action is not None:
                title += f" of {label(view.action)}"
            draw = partial(draw_values, part=part, values=numbers, errors=spread, name=name, peers=peers)
            panels.append(Panel("value", title, draw, remark))
    return panels


def _policy_panel(part: Slice, choices: np.ndarray, actions: Any, is_random: bool, remark: str) -> Panel:
    draw = partial(draw_actions, part=part, choices=choices, actions=actions)
    return Panel("policy", "Likeliest action" if is_random else "Policy", draw, remark)


def rule_panels(rule: Any, view: View) -> list[Panel]:
    """Maps of any policy: over all of the problem's states, or those that it visits if they cannot be listed."""
    if view.problem is None:
        raise PlayoutError("Only a table knows its own states. Name them with po.plot(policy, problem=...).")
    task = prepare(view.problem)
    policy = as_policy(rule, task)
    if isinstance(policy, TablePolicy):
        return state_panels(view, policy)
    try:
        table = tabulate(task, max_states=MAX_LISTED)
        assert table.codec and table.keys is not None
        listed = Listed(table.codec, table.keys)
        where = ""
    except (NotEnumerableError, TooLargeError):
        seen = record(task, policy, steps=max(int(RECORDED_STEPS / policy.cost**0.5), 100), seed=0)["state"]
        listed = Listed(task.codec, np.unique(task.codec.encode_all(seen), axis=0))
        where = "in the states of a short run"
    # Asking a policy is slow, so it is asked only about the states on show.
    panels = []
    for part in slices(listed.frame(), np.ones(len(listed)), view):
        choices = np.full(len(listed), UNKNOWN)
        is_random = False
        for row in part.rows:
            weights = policy.weights(listed.inner.decode(listed.keys[row]), view.step or 0)
            choices[row] = weights.argmax()
            is_random = is_random or bool(np.count_nonzero(weights) > 1)
        remark = "; ".join(filter(None, [where, part.remark]))
        panels.append(_policy_panel(part, choices, task.actions.labels, is_random, remark))
    return panels


def _steps(horizon: int, columns: dict[str, np.ndarray], view: View) -> tuple[range, str]:
    """The steps to show, and words for them. The step is an axis on request, or if the state has one field."""
    if horizon == 1:
        return range(1), ""
    step = view.step or 0
    if step >= horizon:
        raise PlayoutError(f"The steps run from 0 to {horizon - 1}, so there is no step {view.step}.")
    is_asked = "step" in (view.x, view.y)
    is_small = horizon * len(next(iter(columns.values()))) <= MAX_STACKED
    if "step" not in columns and (is_asked or (len(columns) == 1 and is_small and view.step is None)):
        if not is_small:
            raise TooLargeError(f"There are over {MAX_STACKED:,} states and steps. Choose one with step=.")
        return range(horizon), ""
    return range(step, step + 1), f"at step {step:,}"


def _numbers(values: Values, action: Any) -> np.ndarray:
    """A number for each state. For q it is that of `action`, or else the best."""
    if not isinstance(values, QValues):
        if action is not None:
            raise PlayoutError("action= chooses a column of q: plot result.q.")
        return values.array
    if action is None:
        return values.best()
    if action not in values.actions:
        raise PlayoutError(f"{action!r} is not one of the actions, {label(values.actions, 200)}.")
    return values.array[:, values.actions.index(action)]
