"""Methods by name, with their options as text: `q-learning` or `sarsa(n=4, epsilon=Linear(1, 0.1, 0.5))`."""

import ast
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import playout as po
from playout.errors import PlayoutError
from playout.problems.scripts import suggestion
from playout.training.learner import Method
from playout.training.schedules import Linear, PerVisit
from playout.util.options import WORDS

METHODS = {
    "q-learning": "QLearning",
    "sarsa": "Sarsa",
    "monte-carlo": "MonteCarlo",
    "td": "TD",
    "dqn": "DQN",
}
"""Each method's name on the command line, and its public class."""

_SCHEDULES: dict[str, Callable[..., Any]] = {"linear": Linear, "pervisit": PerVisit}


def as_method(method: Any, options: Mapping[str, Any] | None = None) -> Method:
    """A method, its class or its text, as a method with `options` changed. An option's value may be text too."""
    changes: dict[str, Any] = {}
    if isinstance(method, str):
        name, bracket, rest = method.partition("(")
        if (name := name.strip().lower().replace("_", "-")) not in METHODS:
            raise PlayoutError(
                f"There is no method {name!r}.{suggestion(name, METHODS)} There are {', '.join(METHODS)}."
            )
        changes, method = read_keywords(name, rest) if bracket else {}, getattr(po, METHODS[name])
    if isinstance(method, type) and issubclass(method, Method):
        method = method()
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
    return dataclasses.replace(method, **changes)  # type: ignore[type-var]


def option_names(method: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(method)]


def read_keywords(name: str, rest: str) -> dict[str, Any]:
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
