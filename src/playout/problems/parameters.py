"""A model with other parameters. Its `__init__` runs again, so that nothing derived from them goes stale."""

import ast
import copy
import inspect
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from playout.errors import PlayoutError
from playout.problems.model import Model
from playout.problems.scripts import blaming, suggestion
from playout.runtime.members import OBJECTIVE


def arguments(kind: type) -> dict[str, inspect.Parameter]:
    """The named parameters of a class's `__init__`, and of the bases to which it passes `**kwargs` on."""
    found: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            listed = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            found = found | {
                p.name: p
                for p in listed
                if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in found
            }
            if not any(p.kind == p.VAR_KEYWORD for p in listed):
                break
    return found


def build(kind: type[Model], parameters: Mapping[str, Any]) -> Model:
    """An instance of `kind`. A parameter that `__init__` does not take overrides an attribute."""
    takes = arguments(kind)
    passed = {name: value for name, value in parameters.items() if name in takes}
    pinned = {name: value for name, value in parameters.items() if name not in takes}
    if missing := [name for name, p in takes.items() if p.default is p.empty and name not in passed]:
        hint = "".join(suggestion(name, takes) for name in pinned)
        raise PlayoutError(f"{kind.__name__} needs a value for {', '.join(missing)}.{hint}")
    with blaming(f"making {kind.__name__}", getattr(sys.modules.get(kind.__module__), "__file__", None)):
        model = kind(**passed)
        if not pinned:
            return model
        _check_attributes(model, pinned)

        def assign(self: Model, name: str, value: Any) -> None:
            object.__setattr__(self, name, pinned.get(name, value))

        model = type(kind.__name__, (kind,), {"__setattr__": assign, "__slots__": (), **pinned})(**passed)
    object.__setattr__(model, "__class__", kind)
    vars(model).update(pinned)
    return model


def rebuild(model: Model, changes: Mapping[str, Any]) -> Model:
    """A model like `model` but for `changes`, with whatever was set on `model` after it was made.

    Python does not keep an instance's arguments, so they are read from the attributes of the same names. A replica
    that is made from them shows whether they are right. If they cannot be confirmed, this raises.
    """
    if not changes:
        return copy.copy(model)
    kind = type(model)
    takes = arguments(kind)
    parameters = _stored_arguments(model)
    unstored = [name for name in takes if name not in parameters]
    required = [name for name in unstored if takes[name].default is takes[name].empty]
    _require_given(kind, required, changes)
    parameters |= {name: changes[name] for name in required}
    _reset_derived_arguments(kind, parameters, changes)

    replica = vars(build(kind, parameters))
    differing = [name for name in replica if not _same(replica[name], getattr(model, name, None))]
    if unexplained := [name for name in differing if name not in OBJECTIVE]:
        _require_given(kind, [*unstored, *(name for name in unexplained if name in takes)], changes)

    # What was added after `__init__` either overrides an attribute of the class, or is carried over as it is.
    added = {name: value for name, value in vars(model).items() if name not in replica}
    parameters |= {name: added[name] for name in added if hasattr(kind, name) and _is_parameter(model, name)}
    new = build(kind, parameters | dict(changes))

    # What was reassigned after `__init__` is kept, unless it follows from the changes.
    reassigned = [] if required else differing
    for name in reassigned:
        as_built = vars(build(kind, parameters)).get(name)
        value = getattr(model, name, None)
        is_independent = _same(as_built, vars(new).get(name)) or (name in OBJECTIVE and not unstored)
        if is_independent and _is_parameter(model, name) and not _same(as_built, value):
            parameters[name] = value
            new = build(kind, parameters | dict(changes))
    vars(new).update({name: added[name] for name in added.keys() - changes.keys() if not hasattr(kind, name)})
    return new


def _reset_derived_arguments(
    kind: type[Model], parameters: dict[str, Any], changes: Mapping[str, Any]
) -> None:
    """Put None back where it stands for "work it out from the others", so that the value follows the changes."""
    takes = arguments(kind)
    for name in parameters.keys() - changes.keys():
        if takes[name].default is None and parameters[name] is not None:
            with suppress(PlayoutError):
                derived = getattr(build(kind, parameters | {name: None}), name, None)
                if _same(derived, parameters[name]):
                    parameters[name] = None


def _stored_arguments(model: Model) -> dict[str, Any]:
    names = ((name, key) for name in arguments(type(model)) for key in (f"_{name}", name))
    return {name: getattr(model, key) for name, key in names if hasattr(model, key)}


def _require_given(kind: type, names: list[str], changes: Mapping[str, Any]) -> None:
    if unknown := [name for name in names if name not in changes]:
        raise PlayoutError(
            f"Cannot tell with what {', '.join(unknown)} this {kind.__name__} was made, so cannot make it "
            f"with other parameters. Give that too, or pass the class: po.problem({kind.__name__}, ...)."
        )


def _is_parameter(model: Model, name: str) -> bool:
    is_computed = hasattr(inspect.getattr_static(type(model), name, None), "__get__")
    return not name.startswith("_") and not is_computed and hasattr(model, name)


def _check_attributes(model: Model, names: Mapping[str, Any]) -> None:
    kind = type(model)
    known = [*arguments(kind), *(name for name in dir(model) if _is_parameter(model, name))]
    for name in names:
        if name not in known:
            own = [other for other in dict.fromkeys(known) if other not in (*OBJECTIVE, "actions")]
            listed = f" It has {', '.join(own)}." if own else ""
            raise PlayoutError(f"{kind.__name__} has no parameter {name!r}.{suggestion(name, known)}{listed}")
        if name not in OBJECTIVE and any(
            name in read_by_body(base) for base in kind.__mro__ if name in vars(base)
        ):
            raise PlayoutError(
                f"{name} cannot be changed from outside: the body of {kind.__name__} computes another "
                "attribute from it, once. Make that one a property, or compute it in __init__."
            )


def read_by_body(kind: type) -> set[str]:
    """The names that a class statement's own assignments read."""
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    except (OSError, TypeError, SyntaxError):
        return set()
    values = [
        line.value for line in definition.body if isinstance(line, ast.Assign | ast.AnnAssign) and line.value
    ]
    return {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}


def _same(one: Any, other: Any) -> bool:
    import cloudpickle

    with suppress(Exception):
        if one is other or (one == other) is True:
            return True
    with suppress(Exception):
        return bool(cloudpickle.dumps(one) == cloudpickle.dumps(other))
    return False
