"""What a comparison compares: policies, planners and methods, in any form, and their variants on a grid."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dp.evaluation import best_within_limit
from playout.dp.solve import solve
from playout.errors import PlayoutError, TooLargeError
from playout.experiments import registry
from playout.experiments.check import check
from playout.experiments.methods import as_method, as_method_or_planner, name_in, option_names
from playout.loading import as_policy
from playout.policies.policy import Policy
from playout.problems.scripts import is_script, load_script, suggestion
from playout.training.learner import Method

if TYPE_CHECKING:
    from playout.problems.task import Task

MAX_VARIANTS = 10_000


@dataclasses.dataclass(frozen=True)
class Entry:
    """A method or a bound policy, with the grid's values that made it; or the error that making it gave."""

    name: str
    contender: Any = None
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    error: str | None = None

    @property
    def learns(self) -> bool:
        return isinstance(self.contender, Method)

    @property
    def settings(self) -> str:
        """What it is, with its options, for the record."""
        if self.contender is None:
            return "failed"
        if self.learns:
            return repr(self.contender)
        options = getattr(self.contender, "options", {})
        chosen = {name: options[name] for name in _options(self.contender) if options.get(name) is not None}
        given = getattr(self.contender.portable(), "keywords", {})
        return with_values(self.contender.name, chosen | given)

    def __reduce__(self) -> tuple[Any, ...]:
        contender = self.contender.portable() if isinstance(self.contender, Policy) else self.contender
        return Entry, (self.name, contender)


def describe(error: Exception) -> str:
    """An entry's failure, as the text that its row shows."""
    return str(error) if isinstance(error, PlayoutError) else f"{type(error).__name__}: {error}"


def named(entries: Any) -> dict[str, Any]:
    """A mapping as it is, or a list of entries under names of their own."""
    if isinstance(entries, Mapping):
        if not all(isinstance(name, str) for name in entries):
            raise PlayoutError('Entries are named by text: {"my rule": rule, "learned": po.QLearning()}.')
        return dict(entries)
    found: dict[str, Any] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        add_entry(found, entry if isinstance(entry, str) else _name_of(entry), entry)
    return found


def add_entry(entries: dict[str, Any], name: str, entry: Any) -> None:
    """Add it under `name`, numbered if that is taken."""
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    entries[next(free for free in names if free not in entries)] = entry


def _name_of(entry: Any) -> str:
    if isinstance(entry, Method | Policy):
        name = getattr(entry, "name", None)
    else:
        function = getattr(entry, "func", entry)  # That of a `functools.partial`.
        name = getattr(function, "__name__", None)
    return with_values(name or type(entry).__name__, getattr(entry, "keywords", {}))


def with_values(name: str, values: Mapping[str, Any]) -> str:
    return f"{name}({values_text(values)})" if values else name


def values_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def suitable(task: Task, is_solved: bool) -> dict[str, Any]:
    """The entries for a comparison that names none."""
    fits = check(task, max_states=10_000).methods
    names = ["optimal"] if is_solved or (task.is_game and fits["solve"].works) else []
    for method in registry.METHODS:
        if fits[method.class_name].works and method.compared_by_default(task, is_solved):
            names.append(method.name)
    return {name: name for name in [*names, "random"]}


def variants(given: Mapping[str, Any], grid: Mapping[str, Any], task: Task) -> dict[str, list[Entry]]:
    """Each entry, ready to run, at every point of the grid's options that it has."""
    found = {}
    known: set[str] = set()
    for name, entry in given.items():
        try:
            entry = _resolve(entry, task)
        except Exception as error:
            found[name] = [Entry(name, error=describe(error))]
            continue
        options = _options(entry)
        known.update(options)
        axes = {option: values for option, values in grid.items() if option in options}
        if math.prod(map(len, axes.values())) > MAX_VARIANTS:
            raise TooLargeError(
                f"The grid gives {name} more than {MAX_VARIANTS:,} settings. Make it coarser."
            )
        points = [dict(zip(axes, point)) for point in itertools.product(*axes.values())]
        found[name] = [_variant(name, entry, point, task) for point in points]
    unknown = sorted(grid.keys() - known)
    # An entry that failed before its options were read may have had them.
    any_failed = any(listed[0].error and not listed[0].parameters for listed in found.values())
    if unknown and not any_failed:
        raise PlayoutError(
            f"No entry has an option {unknown[0]!r} for the grid.{suggestion(unknown[0], known)}"
        )
    return found


def checked_grid(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise PlayoutError(f'grid gives each option its values, as in {{"level": [10, 20]}}, not {grid!r}.')
    return {option: _values(option, values) for option, values in grid.items()}


def _values(option: str, values: Any) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(itertools.islice(values, MAX_VARIANTS + 1)) if is_list else []
    if not listed:
        raise PlayoutError(f"The grid needs a list of values for {option}, not {values!r}.")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def _resolve(entry: Any, task: Task) -> Any:
    """What a name or a class stands for."""
    if isinstance(entry, type) and issubclass(entry, Method):
        return as_method(entry)
    if not isinstance(entry, str):
        return entry
    if registry.find(name_in(entry)) or _names_a_method(entry):
        return as_method_or_planner(entry, task)
    if entry == "optimal":
        return best_within_limit(task) if task.objective.time_limit else solve(task).policy
    if entry != "random" and not os.path.exists(entry) and "." not in entry:
        known = [*(method.name for method in registry.METHODS), "optimal", "random"]
        raise PlayoutError(f"There is no method or file {entry!r}.{suggestion(name_in(entry), known)}")
    return entry


def _names_a_method(text: str) -> bool:
    """Whether this is "file.py:Name", perhaps with options, for a method rather than a policy."""
    reference = text.partition("(")[0].strip()
    found = load_script(reference)[1] if is_script(reference) else None
    return isinstance(found, Method) or (isinstance(found, type) and issubclass(found, Method))


def _options(entry: Any) -> list[str]:
    """The names that a grid can set: a planner's or a method's options, or a rule's parameters."""
    if isinstance(entry, Policy):
        return list(vars(entry.settings)) if hasattr(entry, "settings") else []
    if isinstance(entry, Method) or dataclasses.is_dataclass(entry):
        return option_names(entry)
    with suppress(TypeError, ValueError):
        return [name for name in list(inspect.signature(entry).parameters)[1:] if name not in ("rng", "step")]
    return []


def _variant(name: str, entry: Any, point: dict[str, Any], task: Task) -> Entry:
    """The entry at one point of the grid."""
    try:
        if isinstance(entry, Method):
            return Entry(name, as_method(entry, point), point)
        if point and isinstance(entry, Policy):
            planner: Any = entry  # No other policy has options.
            entry = type(planner)(planner.problem, **vars(planner.settings) | point)
        elif point and dataclasses.is_dataclass(entry):
            entry = dataclasses.replace(entry, **point)  # type: ignore[type-var]
        elif point:
            entry = functools.partial(entry, **point)
        return Entry(name, as_policy(entry, task), point)
    except Exception as error:
        return Entry(name, None, point, describe(error))
