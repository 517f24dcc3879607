"""A run's settings, under the names and in the order in which checkpoints and comparison folders store them.

A checkpoint is matched by these names, and a comparison's run by a digest of them. So they are spelled out here:
renaming, reordering or adding a field in the code must not change them.
"""

import dataclasses
from typing import Any

from playout.problems.objective import Objective
from playout.training.learner import Learner, Method

_FIRST_OPTIONS = {
    "q-learning": "step_size initial epsilon discount n double behavior",
    "sarsa": "step_size initial epsilon discount n expected",
    "monte-carlo": "step_size initial epsilon discount visits exploring_starts behavior sampling improve_every",
    "td": "step_size initial n",
    "dqn": (
        "hidden network batch_size buffer_size learning_rate warmup train_every target_every epsilon persistence "
        "discount loss double dueling n prioritized regularization polyak max_gradient_norm normalize evaluations"
    ),
}
"""The options that each method had when it was first released. Never edit a line.

An option that comes later is stored only where it differs from its default, which must therefore be the behaviour
from before it existed. A method with no line here has all of its options stored: add its line before giving it more.
"""


def objective_settings(objective: Objective) -> dict[str, Any]:
    settings = {
        "discount": objective.discount,
        "horizon": objective.horizon,
        "average": objective.average,
        "time_limit": objective.time_limit,
    }
    return settings | {"minimize": True} if objective.minimize else settings


def learner_settings(learner: Learner) -> dict[str, Any]:
    """What decides a learner's results, apart from its problem, budget and seed."""
    identity = learner.identity()
    first = ["method", *_FIRST_OPTIONS.get(learner.method.name, "").split()]
    settings = {name: identity[name] for name in first if name in identity} | identity
    for name, default in later_options(learner.method).items():
        if name in settings and getattr(learner.method, name) == default:
            del settings[name]
    return settings


def later_options(method: Method) -> dict[str, Any]:
    """The defaults of the options that playout gave the method after its first release."""
    ours: Any = next(base for base in type(method).__mro__ if base.__module__.startswith("playout."))
    if method.name not in _FIRST_OPTIONS or not dataclasses.is_dataclass(ours):
        return {}
    first = _FIRST_OPTIONS[method.name].split()
    return {field.name: field.default for field in dataclasses.fields(ours) if field.name not in first}
