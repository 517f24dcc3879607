"""Which panels show each kind of result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

from playout.display.curves import curve_panels, rating_panel, tuning_panel
from playout.display.intervals import Line, interval_panel, weight_panel
from playout.display.panel import BLUE, GREY, ORANGE, Panel, label, quantity
from playout.display.slices import View
from playout.display.states import rule_panels, state_panels
from playout.display.trees import tree_panel
from playout.display.tuning import tuning_panels
from playout.dp.solution import Iteration, Solution
from playout.errors import PlayoutError
from playout.experiments.comparing.result import Comparison
from playout.experiments.learn import Run
from playout.experiments.tuning.result import Tuning
from playout.mcts.result import Search
from playout.offline.result import LogEstimate
from playout.policies.policy import Policy
from playout.policies.prediction import Prediction
from playout.policies.table import TablePolicy
from playout.policies.values import QValues, Values
from playout.results import Result
from playout.stats.estimate import Estimate

SHOWN_ACTIONS = 12
SHOWN_ITERATES = 0, 1, 2, 3, 10, -1  # Of a longer list, as in Sutton and Barto's figure 4.1.


@singledispatch
def panels_of(result: Any, view: View) -> list[Panel]:
    if isinstance(result, Result):
        return []
    if isinstance(result, list | tuple) and result and all(isinstance(item, Iteration) for item in result):
        return _iterates(result, view)
    if view.problem is not None or isinstance(result, Policy) or callable(result):
        return rule_panels(result, view)
    if isinstance(result, Mapping | list | tuple):
        return _several(result)
    raise PlayoutError(
        f"A {type(result).__name__} cannot be drawn. Give a result, a policy or a table of values."
    )


@panels_of.register
def _solution(result: Solution, view: View) -> list[Panel]:
    name = "bias" if result.objective.average else "cost" if result.values.minimize else "value"
    visits = (
        result.occupancy()
        if len(result.policy.states.inner.columns(result.policy.states.keys[:1])) > 2
        else None
    )
    if result.policy.states is result.values.listed:
        return state_panels(view, result.policy, result.values, visits=visits, name=name)
    return state_panels(view, result.policy) + state_panels(view, values=result.values, name=name)


@panels_of.register
def _iteration(result: Iteration, view: View) -> list[Panel]:
    return _iterates([result], view)


def _iterates(iterates: Sequence[Iteration], view: View) -> list[Panel]:
    """A row of the iterations' values, above a row of their policies."""
    if len(iterates) > len(SHOWN_ITERATES):
        places = sorted({place % len(iterates) for place in SHOWN_ITERATES if place < len(iterates)})
        iterates = [iterates[place] for place in places]
    name = "cost" if iterates[0].values.minimize else "value"
    columns = [
        [
            replace(panel, title=f"{panel.title}, k = {iteration.number}", per_row=len(iterates))
            for panel in reversed(state_panels(view, iteration.policy, iteration.values, name=name))
        ]
        for iteration in iterates
    ]
    return [panel for row in zip(*columns) for panel in row]


@panels_of.register
def _prediction(result: Prediction, view: View) -> list[Panel]:
    name = "bias" if result.options.get("average") else "cost" if result.values.minimize else "value"
    visits = None if result.visits is None else result.visits.array
    return state_panels(view, values=result.values, errors=result.errors, visits=visits, name=name)


@panels_of.register
def _policy(result: TablePolicy, view: View) -> list[Panel]:
    return state_panels(view, result)


@panels_of.register
def _values(result: Values, view: View) -> list[Panel]:
    is_best = isinstance(result, QValues) and view.action is None
    best = "least" if result.minimize else "greatest"
    return state_panels(view, values=result, name=f"{best} {result.name}" if is_best else result.name)


@panels_of.register
def _run(result: Run, view: View) -> list[Panel]:
    marks = {"the learned policy's score": result.score.mean}
    panels = curve_panels({result.method.name: [result.curve]}, result.options, marks)
    if "rating" in result.curve:
        panels = [rating_panel(result.curve)]
    if isinstance(result.policy, TablePolicy):
        return panels + state_panels(view, result.policy)
    if view.x or view.y or view.at:
        return panels + rule_panels(
            result.policy, replace(view, problem=getattr(result.policy, "task", None) or view.problem)
        )
    return panels


@panels_of.register
def _estimate(result: Estimate, view: View) -> list[Panel]:
    line = Line.of(str(result.options.get("policy", "")), result)
    return [interval_panel("intervals", "Value", [line], quantity(result.options), result.brief())]


@panels_of.register
def _log(result: LogEstimate, view: View) -> list[Panel]:
    axis = quantity(result.options)
    level = _level(result.confidence)
    digits = len(result.figures()[0].partition("e")[0].replace(",", "").replace(".", "").lstrip("-0")) or 1
    others = [Line(name, f"{value:,.{digits}g}", value) for name, value in result.estimates.items()]
    # A wild estimate would shrink the interval to a dot, so it keeps only its figure.
    reach = 2 * (result.high - result.low)
    others = [line if abs(line.mean - result.mean) <= reach else Line(*line[:2]) for line in others]
    lines = [Line.of("new policy", result), *others]
    logged = {f"logging policy, {result.logged:,.{digits}g}": result.logged}
    change = [Line.of("difference", result.difference)]
    verdict = f"{level}; verdict: {result.verdict}"
    return [
        interval_panel("intervals", "Value", lines, axis, f"{level}; grey has no guarantee", logged),
        weight_panel(result.weights, result.diagnostics.effective_sample_size),
        interval_panel("differences", "New less logging policy", change, axis, verdict, {"": 0.0}),
        *(state_panels(view, result.policy) if hasattr(result, "policy") else []),
    ]


@panels_of.register
def _comparison(result: Comparison, view: View) -> list[Panel]:
    rows = result.rows
    axis = quantity(result.options)
    level = _level(result.options["confidence"])
    optimum = {"best possible": result.optimum.mean} if result.optimum else {}
    lines = [Line.of(row.label, row.estimate, BLUE if row.tied else ORANGE) for row in rows]
    side = "left" if result.options.get("minimize") else "right"
    panels = [interval_panel("intervals", "Value", lines, axis, f"{level}s; {side} is better", optimum)]
    if others := [row for row in rows[1:] if row.difference]:
        lines = [Line.of(row.label, row.difference, BLUE if row.tied else ORANGE) for row in others]
        title = f"Against {label(rows[0].label, 36)}"
        remark = "with common random numbers"
        if result.tied:
            remark += "; blue cannot be told from it"
        panels.append(interval_panel("differences", title, lines, f"difference in {axis}", remark, {"": 0.0}))
    panels += curve_panels({row.label: row.curves for row in rows}, result.options, optimum)
    return panels + [tuning_panel(row, result.options) for row in rows if row.sweep and row.estimate]


@panels_of.register
def _tuning(result: Tuning, view: View) -> list[Panel]:
    if view.x or view.y or view.at:
        return rule_panels(result.policy, replace(view, problem=getattr(result.policy, "task", None)))
    return tuning_panels(result)


@panels_of.register
def _search(result: Search, view: View) -> list[Panel]:
    lines = []
    total = max(sum(result.visits.values()), 1)
    for action in sorted(result.visits, key=lambda action: -result.visits[action])[:SHOWN_ACTIONS]:
        q = result.q[action]
        reach = 1.96 * result.errors[action]
        text = f"{result.visits[action] / total:.1%}"
        color = BLUE if action == result.action else GREY
        lines.append(Line(f"action {label(action, 36)}", text, q, q - reach, q + reach, color))
    remark = "95% intervals for the noise alone, and shares of the visits"
    return [interval_panel("intervals", "Actions", lines, "q", remark), tree_panel(result)]


def _several(results: Any) -> list[Panel]:
    """Runs, or estimates, on the same axes. Runs under one name are seeds of one method."""
    groups: dict[str, list[Any]] = {}
    for name, item in results.items() if isinstance(results, Mapping) else [(None, item) for item in results]:
        for result in item if isinstance(item, list | tuple) else [item]:
            groups.setdefault(_name(result) if name is None else str(name), []).append(result)
    flat = [(name, result) for name, group in groups.items() for result in group]
    if flat and all(isinstance(result, Run) for _, result in flat):
        curves = {name: [run.curve for run in runs] for name, runs in groups.items()}
        return curve_panels(curves, flat[0][1].options, {})
    if flat and all(isinstance(result, Estimate) for _, result in flat):
        lines = [Line.of(*pair) for pair in flat]
        levels = {_level(result.confidence) for _, result in flat}
        return [
            interval_panel(
                "intervals", "Value", lines, quantity(flat[0][1].options), ", ".join(sorted(levels))
            )
        ]
    raise PlayoutError(
        "Only runs, or only estimates, can share a plot; po.report takes any mixture. "
        "For a policy given as a dict, add problem=."
    )


def _name(result: Any) -> str:
    if isinstance(result, Run):
        method = result.method
        plain = type(method)()
        changed = [
            f"{name}={value}" for name, value in vars(method).items() if value is not getattr(plain, name)
        ]
        return f"{method.name}({', '.join(changed)})" if changed else method.name
    return str(getattr(result, "options", {}).get("policy", "estimate"))


def _level(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"
