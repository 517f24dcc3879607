"""Making a method or a planner from text, such as `q-learning` or `sarsa(n=4, epsilon=Linear(1, 0.1, 0.5))`."""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from playout.errors import PlayoutError
from playout.experiments import registry
from playout.problems.scripts import blaming, is_script, load_script, suggestion
from playout.training.learner import Method
from playout.training.schedules import Linear, PerVisit
from playout.util.options import WORDS

_SCHEDULES: dict[str, Callable[..., Any]] = {"linear": Linear, "pervisit": PerVisit}


def as_method(method: Any, options: Mapping[str, Any] | None = None) -> Method:
    """A method, its class or its text, as a method with `options` changed. An option's value may be text too."""
    changes: dict[str, Any] = {}
    if isinstance(method, str) and is_script(reference := method.partition("(")[0].strip()):
        changes = _options_in(method)
        method = _method_in(reference)
    elif isinstance(method, str):
        name = name_in(method)
        registered = registry.find(name)
        if registered is None or registered.is_planner:
            names = [each.name for each in registry.METHODS if not each.is_planner]
            raise PlayoutError(
                f"There is no method {name!r}.{suggestion(name, names)} There are {', '.join(names)}."
            )
        changes = _options_in(method)
        method = registered.load()
    if isinstance(method, type) and issubclass(method, Method):
        changes |= {name: _read(value) for name, value in (options or {}).items()}
        required = {name: changes[name] for name in _required(method) if name in changes}
        with blaming(f"making {method.__name__}()", None):
            method = method(**required)
    if not isinstance(method, Method):
        raise PlayoutError(f"Expected a method, such as po.QLearning() or po.DQN(), not {method!r}.")
    changes |= {name: _read(value) for name, value in (options or {}).items()}
    if not changes:
        return method
    known = option_names(method)
    for name in changes.keys() - known:
        raise PlayoutError(
            f"{method.name} has no option {name!r}.{suggestion(name, known)} It has {', '.join(known)}."
        )
    if dataclasses.is_dataclass(method):
        return dataclasses.replace(method, **changes)
    return type(method)(**{name: getattr(method, name) for name in known} | changes)


def _required(cls: type[Method]) -> list[str]:
    """The options that have no default."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


def _method_in(reference: str) -> Any:
    """What "file.py:Name" names, or the one method that "file.py" defines."""
    module, found = load_script(reference)
    if found is not None:
        return found
    classes = [x for x in vars(module).values() if isinstance(x, type) and issubclass(x, Method)]
    own = [cls for cls in classes if cls.__module__ == module.__name__]
    if len(own) != 1:
        defined = ", ".join(cls.__name__ for cls in own) or "no subclass of po.Agent"
        raise PlayoutError(f"Name the method, as in {reference}:MyAgent. The file defines {defined}.")
    return own[0]


def as_method_or_planner(text: str, problem: Any) -> Any:
    """The method or planner that text such as "sarsa(n=4)" or "mcts(simulations=1000)" names."""
    registered = registry.find(name_in(text))
    if registered is None or not registered.is_planner:
        return as_method(text)
    planner = registered.load()
    options = _options_in(text)
    known = inspect.signature(planner).parameters.keys() - {"problem"}
    for name in options.keys() - known:
        raise PlayoutError(f"{registered.name} has no option {name!r}.{suggestion(name, known)}")
    if options.keys().isdisjoint(registered.default_budget):
        options |= registered.default_budget
    return planner(problem, **options)


def name_in(text: str) -> str:
    """The name at the start of a method's text, as the registry spells it."""
    return text.partition("(")[0].strip().lower().replace("_", "-")


def option_names(method: Any) -> list[str]:
    if not dataclasses.is_dataclass(method):
        return [name for name in method.settings() if name != "method"]
    return [field.name for field in dataclasses.fields(method)]


def _options_in(text: str) -> dict[str, Any]:
    """The options between the brackets of a method's text."""
    _, bracket, rest = text.partition("(")
    if not bracket:
        return {}
    name = name_in(text)
    try:
        call = ast.parse(f"method({rest}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise PlayoutError(f"Cannot read {name}({rest}. Write options by name: {name}(epsilon=0.1, n=4).")


def _read(value: Any) -> Any:
    """Text as the number, tuple or schedule that it spells, if it does."""
    try:
        return _value(ast.parse(value.strip(), mode="eval").body) if isinstance(value, str) else value
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return value


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return WORDS.get(node.id.lower(), node.id)
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func).removeprefix("po.").lower().replace("_", "")
        if name in _SCHEDULES:
            keywords = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
            return _SCHEDULES[name](*map(_value, node.args), **keywords)
    return ast.literal_eval(node)
