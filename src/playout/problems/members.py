"""Members of a model that other libraries obey and playout does not. Ignoring one would give a wrong answer."""

import copy
import inspect
from typing import Any, NamedTuple

from playout.compiler.trial_run import TrialRun, copier
from playout.compiler.user_code import instructions, reached_functions
from playout.errors import ModelError
from playout.problems.identity.description import Description
from playout.problems.model import Model
from playout.problems.parameters import read_by_body
from playout.runtime.actions import Actions
from playout.runtime.faults import place_of
from playout.runtime.interpreter import Interpreter
from playout.runtime.members import MODEL_METHODS, OBJECTIVE, dynamics_of
from playout.runtime.random import Random

_CONSTRUCTORS = "__init__", "__post_init__"


class Foreign(NamedTuple):
    """The `names` under which one idea goes elsewhere, and what to write here."""

    names: tuple[str, ...]
    advice: str
    replaced_by: tuple[str, ...] = ()
    """A model that has one of these members has already said it in playout's way."""
    only_methods: bool = False
    """Whether a plain value of this name is just a parameter."""
    harmless: tuple[Any, ...] = (None,)
    """Values that ask for what playout does anyway."""


FOREIGN = (
    Foreign(
        (
            "is_terminal",
            "isterminal",
            "terminal",
            "terminals",
            "terminal_states",
            "is_done",
            "done",
            "is_goal",
        )
        + ("is_over", "game_over", "is_game_over", "is_end", "is_final", "is_absorbing", "terminated")
        + ("is_terminal_state", "is_terminated", "is_finished", "is_goal_state", "absorbing_states"),
        "An episode ends only when step returns done: return next_state, reward, {ended}.",
        harmless=(None, False),
    ),
    Foreign(
        (
            "terminal_value",
            "terminal_values",
            "terminal_reward",
            "terminal_cost",
            "final_reward",
            "final_value",
        )
        + ("final_cost", "salvage_value", "scrap_value", "v_term")
        + ("salvage", "terminal_payoff", "terminal_utility", "final_payoff", "end_reward"),
        "Give the model a horizon, and a method terminal_value(self, state) for what a state is worth there.",
        harmless=(None, 0),
    ),
    Foreign(
        ("duration", "sojourn_time", "holding_time", "transition_time"),
        "Every step takes one period. Keep the time that remains in the state, and count it down in step.",
        only_methods=True,
    ),
    Foreign(
        ("observation", "observe", "get_observation", "observation_tensor", "observation_string")
        + ("information_state", "information_state_string", "information_state_tensor", "information_set")
        + ("get_obs",),
        "Every policy sees the whole state, so draw what is hidden only when it is revealed. "
        "If these are just the numbers for a network, name the method features.",
    ),
    Foreign(
        ("minimise",),
        "Set minimize = True.",
        ("minimize",),
        harmless=(None, False),
    ),
    Foreign(
        ("maximize", "maximise"),
        "Set minimize = True.",
        ("minimize",),
        harmless=(None, True),
    ),
    Foreign(
        ("reward", "rewards", "get_reward", "cost", "returns", "utility", "payoff"),
        "The only reward is the one that step returns, so call it there.",
        only_methods=True,
    ),
    Foreign(
        ("legal_actions", "valid_actions", "available_actions", "allowed_actions", "feasible_actions")
        + ("possible_actions", "get_legal_actions", "get_possible_actions", "legal_moves", "action_mask")
        + ("action_masks", "is_allowed", "is_legal", "legal", "is_feasible"),
        "Add legal_actions(self, state), which lists the actions that may be taken, "
        "or allowed(self, state, action).",
        ("allowed", "legal_actions"),
    ),
    Foreign(
        ("current_player", "to_move", "to_play", "get_current_player", "whose_turn"),
        "Add player(self, state), which gives 0 or 1.",
        ("player",),
        only_methods=True,
    ),
    Foreign(
        ("initial_state", "initialstate", "start_state", "new_initial_state", "initial_distribution"),
        "An episode begins in the state that start returns, so use it there.",
    ),
    Foreign(
        ("gamma", "discount_factor", "discount_rate"), "Set discount.", ("discount",), harmless=(None, 1)
    ),
    Foreign(("average_reward",), "Set average = True.", ("average",), harmless=(None, False)),
    Foreign(("max_episode_steps", "max_steps"), "Set time_limit, or horizon.", ("time_limit",)),
)


def refuse_ignored_members(model: Model) -> None:
    """Raise if the model has a `FOREIGN` member that none of its own code reaches."""
    defined = defined_members(model)
    obeyed = (*dynamics_of(model), "features", "actions", *OBJECTIVE)
    suspects = [
        (name, foreign)
        for foreign in FOREIGN
        for name in foreign.names
        if name in defined
        and not any(other in defined and other in obeyed for other in foreign.replaced_by)
        and _asks_for_something(defined[name], foreign)
    ]
    if not suspects:
        return
    reached = Description([model], obeyed).names
    if any(name not in reached for name, _ in suspects):  # Reading the classes' source is slow.
        reached = reached | _read_when_made(model)
    for name, foreign in suspects:
        if name not in reached:
            member = defined[name]
            ended = f"self.{name}(next_state)" if callable(member) else f"next_state in self.{name}"
            message = (
                f"playout does not use {type(model).__name__}.{name}, and neither does the model's own code.\n"
                f"{foreign.advice.format(ended=ended)} If it is meant for something else, rename it."
            )
            raise ModelError(place_of(member).say(message) if inspect.isfunction(member) else message)


def refuse_step_without_horizon(model: Model) -> None:
    """Raise if a method asks for the step's number, and nothing bounds it."""
    for method in MODEL_METHODS:
        if method.takes_step(model) and model.horizon is None:
            message = (
                f"{type(model).__name__}.{method.name} has a parameter named step, which needs a horizon.\n"
                "Set horizon, or keep the period in the state."
            )
            raise ModelError(place_of(getattr(model, method.name)).say(message))


def refuse_paying_twice(model: Any, actions: Actions, trial: TrialRun) -> None:
    """Raise if each step of the trial that reaches the horizon calls `terminal_value` itself."""
    last_steps = [
        call
        for call in trial.calls
        if call.action is not None and call.step == model.horizon - 1 and not call.done
    ]
    watched = copy.copy(model)
    asked = []

    def terminal_value(*args: Any, **named: Any) -> Any:
        asked.append(args)
        return model.terminal_value(*args, **named)

    vars(watched)["terminal_value"] = terminal_value
    interpreter = Interpreter(watched, actions)
    rng = Random(0)
    for call in last_steps:
        asked.clear()
        rng.position = call.position
        interpreter.step(copier(call.state), call.action or 0, rng, lambda state: state, call.step)
        if not asked:
            return
    if last_steps:
        message = (
            "playout pays terminal_value at the horizon, and the last step calls it too, so it would count twice.\n"
            "Take it out of step, or rename the method."
        )
        raise ModelError(place_of(model.terminal_value).say(message))


def defined_members(model: Model) -> dict[str, Any]:
    """What the model and its classes define, apart from `Model` itself."""
    classes = [kind for kind in type(model).__mro__[::-1] if kind not in Model.__mro__]
    members = {name: member for kind in classes for name, member in vars(kind).items()}
    return members | getattr(model, "__dict__", {})


def _asks_for_something(member: Any, foreign: Foreign) -> bool:
    if callable(member) or isinstance(member, classmethod):
        return True
    is_harmless = isinstance(member, int | float | None) and member in foreign.harmless
    return not (foreign.only_methods or is_harmless)


def _read_when_made(model: Model) -> set[str]:
    """What constructors and class bodies compute with. Merely storing an argument does not count."""
    read = {name for kind in type(model).__mro__[:-1] for name in read_by_body(kind)}
    for function in reached_functions(model, _CONSTRUCTORS):
        loads: list[str] = []
        for each in instructions(function.__code__):
            if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                read.add(each.argval)
            elif "LOAD_FAST" in each.opname or each.opname == "LOAD_DEREF":
                loads += each.argval if isinstance(each.argval, tuple) else [each.argval]
        read |= {name for name in loads if loads.count(name) > 1}
    return read
