"""From whatever a user passes as a problem to a `Model`, a `Table` or an environment, and on to a `Task`."""

from __future__ import annotations

import copy
import inspect
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from playout import zoo
from playout.errors import PlayoutError
from playout.io.source import SHEET_SUFFIXES
from playout.problems.gym.environment import Environment
from playout.problems.model import Model
from playout.problems.objective import Objective
from playout.problems.parameters import arguments, build, rebuild
from playout.problems.scripts import blaming, is_script, load_script, suggestion
from playout.problems.tables.table import Table
from playout.runtime.members import OBJECTIVE

if TYPE_CHECKING:
    from playout.problems.task import Task


def problem(x: Any, /, *, masks: bool | str | None = None, **changes: Any) -> Any:
    """A copy of the problem `x` with its objective or parameters changed.

    `x` is a `Model` or its class, a `Table`, a Gymnasium environment, id or factory, a zoo name, "file.py",
    "file.py:name", or a table's file or data frame.

    `discount`, `horizon`, `average` and `time_limit` set the objective. `None` removes a horizon or a limit.
    A discount or a horizon turns `average` off, and `average=True` removes both. `masks=False` ignores an
    environment's action mask. Any other keyword is a parameter: of the model, of `gymnasium.make`, of the
    factory, or a table's `start`.
    """
    objective = _implied({name: changes.pop(name) for name in OBJECTIVE if name in changes})
    made = _made(_named(x) if isinstance(x, str | os.PathLike) else x, changes, objective, masks)
    if masks is not None and isinstance(made, Model | Table):
        raise PlayoutError("masks= is for Gymnasium environments. A model's allowed() is always obeyed.")
    for name, value in objective.items():
        try:
            if getattr(made, name) is not value:
                object.__setattr__(made, name, value)  # Also for a frozen dataclass: this copy is ours.
        except AttributeError:
            raise PlayoutError(f"{type(made).__name__}.{name} is a property, so cannot be changed.") from None
    if isinstance(made, Environment) and "time_limit" in objective:
        made.limit_was_given = True
    Objective.of(made)
    return made


def prepare(x: Any) -> Task:
    """Any form of problem, made ready to run. Later changes to `x` do not reach the task."""
    from playout.problems.task import Task

    if isinstance(x, Task):
        return x
    made = problem(x)
    if isinstance(made, Table):
        from playout.problems.tables.task import TableTask

        return TableTask(made)
    if isinstance(made, Model):
        from playout.problems.model_task import ModelTask

        return ModelTask(made)
    from playout.problems.gym import making

    return making.prepare(made)


def is_sheet(name: str) -> bool:
    """Whether a file's name is that of rows and columns, even in a format that will be refused."""
    return name.lower().endswith((*SHEET_SUFFIXES, ".gz"))


def _implied(given: dict[str, Any]) -> dict[str, Any]:
    """The objective's settings that were given, and those that they rule out."""
    given = {
        name: value for name, value in given.items() if value is not None or name in ("horizon", "time_limit")
    }
    if given.get("average"):
        return {"discount": 1.0, "horizon": None, **given}
    if "discount" in given or given.get("horizon") is not None:
        return {"average": False, **given}
    return given


def _made(x: Any, parameters: dict[str, Any], objective: dict[str, Any], masks: bool | str | None) -> Any:
    """A new problem with these `parameters`. A model whose `__init__` takes its objective gets that too."""
    kind = x if isinstance(x, type) else type(x)
    if issubclass(kind, Model):
        parameters = parameters | {
            name: objective[name] for name in objective.keys() & arguments(kind).keys()
        }
        return build(x, parameters) if x is kind else rebuild(x, parameters)
    if isinstance(x, Path) or hasattr(kind, "columns"):
        from playout.problems.tables.file import read_table

        x = read_table(x)
    if isinstance(x, Table):
        if unknown := sorted(parameters.keys() - {"start"}):
            known = "start", *OBJECTIVE
            raise PlayoutError(
                f"A table has no parameter {unknown[0]!r}.{suggestion(unknown[0], known)} "
                f"It has {', '.join(known)}."
            )
        return x.starting(parameters["start"]) if parameters else copy.copy(x)
    if isinstance(x, Environment) and not parameters and masks is None:
        return copy.copy(x)
    if hasattr(x, "start") and hasattr(x, "step") and not hasattr(x, "reset"):
        raise PlayoutError(f"{kind.__name__} must derive from po.Model: class {kind.__name__}(po.Model).")
    if callable(x) and not hasattr(x, "reset"):
        with blaming("making the problem", getattr(getattr(x, "__code__", None), "co_filename", None)):
            is_route = str(parameters.get("route")) in ("auto", "step", "table")  # Not the factory's, then.
            sample = x(
                **{name: parameters[name] for name in parameters if not (is_route and name == "route")}
            )
        if isinstance(sample, Model | Table | Environment):
            return _made(sample, {}, objective, masks)
        if not hasattr(sample, "reset"):
            raise PlayoutError(f"The function returned {type(sample).__name__}, which is not a problem.")
        getattr(sample, "close", lambda: None)()
    elif not (isinstance(x, str | Environment) or hasattr(x, "reset") or hasattr(x, "entry_point")):
        raise PlayoutError(
            f"Expected a problem, not {kind.__name__}: a po.Model, a po.Table, a Gymnasium environment "
            'or id, a zoo name, "file.py" or "table.csv".'
        )
    from playout.problems.gym import making

    try:
        return making.configure(x, masks=masks, **parameters)
    except PlayoutError as error:
        if isinstance(x, str) and (hint := suggestion(x, zoo.PROBLEMS)):
            raise PlayoutError(f"{error} The zoo has a problem with a name like it.{hint}") from error
        raise


def _named(name: str | os.PathLike[str]) -> Any:
    """What a name stands for: a class or object, the path of a table, or still text, for Gymnasium."""
    text = os.fspath(name)
    if is_script(text):
        module, found = load_script(text)
        return _only_problem(module) if found is None else found
    if isinstance(name, str) and (listed := text.replace("_", "-")) in zoo.PROBLEMS:
        return zoo.model_class(listed)
    if not isinstance(name, str) or is_sheet(text) or os.path.isfile(text):
        return Path(text)
    return text


def _only_problem(module: ModuleType) -> Any:
    """The one model class that a file defines; failing that, its one problem object or environment class."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    own: dict[str, Any] = {
        name: value
        for name, value in public.items()
        if inspect.isclass(value) and value.__module__ == module.__name__
    }
    found = (
        {name: kind for name, kind in own.items() if issubclass(kind, Model) and kind.step is not Model.step}
        or {name: value for name, value in public.items() if isinstance(value, Model | Table | Environment)}
        or {name: kind for name, kind in own.items() if hasattr(kind, "step") or issubclass(kind, Model)}
    )
    file = Path(str(module.__file__)).name
    if not found:
        raise PlayoutError(
            f"{file} defines no po.Model. If something else in it is the problem, say {file}:name."
        )
    if len(set(map(id, found.values()))) > 1:
        raise PlayoutError(
            f"{file} defines several problems. Say which: {', '.join(f'{file}:{name}' for name in found)}."
        )
    return next(iter(found.values()))
