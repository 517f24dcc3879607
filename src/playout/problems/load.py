"""From whatever a user passes as a problem to a `Model`, a `Table` or an environment, and on to a `Task`."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from playout import zoo
from playout.errors import PlayoutError
from playout.io.source import SHEET_SUFFIXES
from playout.problems.gym.environment import Environment
from playout.problems.model import Model
from playout.problems.objective import Objective
from playout.problems.parameters import arguments, build, rebuild
from playout.problems.scripts import blaming, is_script, load_script, suggestion
from playout.problems.tables.table import Table
from playout.problems.task import Task
from playout.runtime.members import OBJECTIVE

if TYPE_CHECKING:
    from playout.typing import ProblemLike

_Own = TypeVar("_Own", bound=Model[Any, Any] | Table)


@overload
def problem(x: type[_Own] | _Own, /, **changes: Any) -> _Own: ...
@overload
def problem(x: ProblemLike, /, *, masks: bool | str | None = None, **changes: Any) -> Any: ...
def problem(x: ProblemLike, /, *, masks: bool | str | None = None, **changes: Any) -> Any:
    """Make a problem, or a copy of one with its objective or parameters changed.

    Parameters
    ----------
    x : ProblemLike
        A `Model` or its class, a `Table`, a Gymnasium environment, id or factory, a zoo name, "file.py",
        "file.py:name", a table's file or data frame, or Gymnasium's dict `P`. It is never changed.
    masks : bool or {"by-action", "by-part"}, optional
        For a Gymnasium environment, whether to obey its action mask, or how to read the mask of a composite action
        space. By default every mask is obeyed but Taxi's, which is only advice.
    **changes
        `discount`, `horizon`, `average` and `time_limit` set the objective. `None` removes a horizon or a limit.
        `minimize=True` reads the problem's own numbers as costs; it does not negate them.
        A discount or a horizon turns `average` off, and `average=True` removes both.

        For a Gymnasium environment, `route="step"` always steps the environment itself, `"table"` trusts its `P`,
        and `"auto"` swaps in a table or a compiled model only where that is known to be the same problem.

        Any other keyword is a parameter: of the model, whose `__init__` runs again, of `gymnasium.make`, of the
        factory, or a table's `start` or `terminal_values`.

    Returns
    -------
    Model, Table or environment
        A problem that every function of playout accepts.

    Raises
    ------
    PlayoutError
        If `x` is no problem, if it has no such parameter, or if the objective contradicts itself.

    Examples
    --------
    >>> import playout as po
    >>> po.problem("gambler", heads=0.25, discount=0.9)
    Gambler(heads=0.25, goal=100)
    """
    objective = _with_implied_settings({name: changes.pop(name) for name in OBJECTIVE if name in changes})
    source = _resolve_name(x) if isinstance(x, str | os.PathLike) else x
    made = _with_parameters(source, changes, objective, masks)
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


def prepare(x: ProblemLike) -> Task:
    """Check and compile a problem once, for use in many calls.

    Parameters
    ----------
    x : ProblemLike
        Any form of problem that `problem` takes. Later changes to it do not reach the result.

    Returns
    -------
    Task
        The problem, ready to run. Its `route` says what stands behind it: "compiled", "table", "interpreted" or
        "gymnasium".

    Raises
    ------
    ModelError
        If the model lacks a member, or fails in a short trial.
    PlayoutError
        If `x` is no problem.

    Warns
    -----
    InterpretedWarning
        If the model cannot be compiled.

    Examples
    --------
    >>> import playout as po
    >>> task = po.prepare("gamble")
    >>> task.route
    'compiled'
    >>> po.solve(task).policy(0)
    'safe'
    """
    if isinstance(x, Task):
        return x
    made = problem(x)
    if isinstance(made, Table):
        from playout.problems.tables.task import TableTask

        return TableTask(made)
    if isinstance(made, Model):
        from playout.problems.model_task import ModelTask

        return ModelTask(made)
    return _prepare_environment(made)


def _prepare_environment(environment: Environment) -> Task:
    """The task of the environment's table or compiled twin if it has one, else one that steps it."""
    from playout.problems.gym.twins import NoTwin, twin_of

    try:
        twin = twin_of(environment)
    except NoTwin as reason:
        from playout.problems.gym.task import EnvironmentTask

        return EnvironmentTask(environment, str(reason))
    task = prepare(problem(twin, **{name: getattr(environment, name) for name in OBJECTIVE}))
    task.name = environment.name
    return task


def is_sheet(name: str) -> bool:
    """Whether a file's name is that of rows and columns, even in a format that will be refused."""
    return name.lower().endswith((*SHEET_SUFFIXES, ".gz"))


def _with_implied_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The objective's settings that were given, and those that they rule out."""
    given = {
        name: value for name, value in given.items() if value is not None or name in ("horizon", "time_limit")
    }
    if given.get("average"):
        return {"discount": 1.0, "horizon": None, **given}
    if "discount" in given or given.get("horizon") is not None:
        return {"average": False, **given}
    return given


def _with_parameters(
    x: Any, parameters: dict[str, Any], objective: dict[str, Any], masks: bool | str | None
) -> Any:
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
    elif isinstance(x, list | tuple) or hasattr(x, "shape"):
        raise PlayoutError(
            "Arrays are not a problem by themselves. Make one with po.Table(transitions, rewards, discount=...)."
        )
    elif isinstance(x, Mapping):
        x = Table(x)
    if isinstance(x, Table):
        return _table_with(x, parameters)
    if isinstance(x, Environment) and not parameters and masks is None:
        return copy.copy(x)
    if hasattr(x, "start") and hasattr(x, "step") and not hasattr(x, "reset"):
        raise PlayoutError(f"{kind.__name__} must derive from po.Model: class {kind.__name__}(po.Model).")
    if callable(x) and not hasattr(x, "reset"):
        sample = _call_factory(x, parameters)
        if isinstance(sample, Model | Table | Environment):
            return _with_parameters(sample, {}, objective, masks)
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


def _table_with(table: Table, parameters: dict[str, Any]) -> Table:
    if unknown := sorted(parameters.keys() - {"start", "terminal_values"}):
        known = "start", "terminal_values", *OBJECTIVE
        raise PlayoutError(
            f"A table has no parameter {unknown[0]!r}.{suggestion(unknown[0], known)} It has {', '.join(known)}."
        )
    if "terminal_values" in parameters:
        table = table.valued(parameters["terminal_values"])
    return table.starting(parameters["start"]) if "start" in parameters else copy.copy(table)


def _call_factory(factory: Any, parameters: dict[str, Any]) -> Any:
    """What a user's function makes. A `route` with one of playout's own values is not passed on to it."""
    passed = dict(parameters)
    if str(passed.get("route")) in ("auto", "step", "table"):
        del passed["route"]
    code = getattr(factory, "__code__", None)
    with blaming("making the problem", getattr(code, "co_filename", None)):
        return factory(**passed)


def _resolve_name(name: str | os.PathLike[str]) -> Any:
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
