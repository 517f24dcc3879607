"""A new policy, in any form, as its probability of each logged action."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from playout.engine.faults import place_of
from playout.engine.interpreted import brief, guarded
from playout.engine.layout import Misfit
from playout.engine.tape import Tape
from playout.errors import ModelError, PlayoutError, UnknownStateError
from playout.policies.policy import Policy
from playout.problems.cells import frozen
from playout.problems.log import Log, Pairs
from playout.problems.policy_file import open_policy, read_policy_rows
from playout.problems.reading import Sheet
from playout.problems.scripts import is_script, load_script
from playout.problems.sources import JSON_SUFFIXES, PARQUET_SUFFIXES, TEXT_SUFFIXES, column_key, suffix
from playout.problems.tally import tally

Choice = Mapping[Any, float]
Chooser = Callable[[Any, int], Choice]

_REPEATS = 300  # How many calls of a function are made twice, to see that it has no randomness of its own.
_MAX_OUTCOMES = 1_000_000


def is_readable(name: str) -> bool:
    """Whether `opened` takes this name: "random", a table's file, or "file.py:function"."""
    tables = *TEXT_SUFFIXES, *JSON_SUFFIXES, *PARQUET_SUFFIXES, ".xlsx"
    return name == "random" or is_script(name) or suffix(Path(name)) in tables


def opened(policy: Any, fields: list[str]) -> Any:
    """A function in place of its name, and a `Sheet` in place of a table's file or frame."""
    if isinstance(policy, str | os.PathLike) and (name := os.fspath(policy)) != "random":
        if not is_readable(name):
            raise PlayoutError(
                f'{name!r} is not "random", a table or file.py:function. Open a saved policy with po.load first.'
            )
        if not is_script(name):
            return open_policy(name, fields)
        if (function := load_script(name)[1]) is None:
            raise PlayoutError(f"Say which function is the policy: {name}:name.")
        return function
    return open_policy(policy, fields) if hasattr(type(policy), "columns") else policy


def target_probabilities(policy: Any, log: Log) -> np.ndarray:
    """For each row, the chance that the `opened` policy takes the logged action."""
    assert log.state is not None and log.action is not None
    if isinstance(policy, str):
        return np.full(len(log.action), 1 / len(log.actions))
    if isinstance(policy, np.ndarray | list):
        return _from_array(np.asarray(policy), log)
    choose, uses_step = _chooser(policy, log)
    situation, pairs, steps = log.state, log.pairs, log.longest if uses_step else 1
    keys = np.arange(len(log.states))
    if steps > 1:
        situation, keys, _ = tally(log.state.astype(np.int64) * steps + log.steps)
        pairs = Pairs.of(situation, log.action, len(log.actions))
    actions, chances = list(map(_key, log.actions)), []
    choice: Choice = {}
    current = -1
    offered: set[Any] = set()
    for code, action in zip(pairs.state.tolist(), pairs.action.tolist()):
        if code != current:
            state, step = divmod(int(keys[code]), steps)
            try:
                choice, current = choose(log.states[state], step), code
            except UnknownStateError as error:
                log.refuse(situation == code, "state", str(error))
            offered.update(choice)
        chances.append(choice.get(actions[action], 0.0))
    if not offered.intersection(actions) and any(map(_is_unlike(actions), offered)):
        raise PlayoutError(
            f"None of the policy's actions, {brief(list(offered)[:5])}, is among the log's, {brief(log.actions[:10])}."
        )
    return np.array(chances)[pairs.of_row]


def _is_unlike(actions: list[Any]) -> Callable[[Any], bool]:
    """Whether an action is not just untried but of another kind than the log's, or another spelling of one."""
    kinds = {isinstance(action, int | float) or type(action) for action in actions}
    spellings = set(map(column_key, actions))
    return lambda action: (
        (isinstance(action, int | float) or type(action)) not in kinds or column_key(action) in spellings
    )


def _key(label: Any) -> Any:
    """A label in the form in which it is compared: plain values in a flat tuple, or one alone."""
    if type(label) in (int, str):
        return label
    label = frozen(label)
    if not isinstance(label, tuple):
        return label
    parts = [part for item in map(_key, label) for part in (item if isinstance(item, tuple) else [item])]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _chooser(policy: Any, log: Log) -> tuple[Chooser, bool]:
    """A function from a state and a step to each action's probability, and whether the step matters."""
    fields = log.columns("state")
    if isinstance(policy, Sheet):
        rows = read_policy_rows(policy, fields, log.columns("action")[0])
        if rows.fields:
            _need_states(log)
        pick = _picker(rows.fields, fields)
        table = {(_key(state), step): _keyed(choice) for (state, step), choice in rows.choices.items()}
        return lambda state, step: _look_up(table, pick(state), step, rows.uses_step), rows.uses_step
    _need_states(log)
    if isinstance(policy, Policy):
        return _from_policy(policy, fields), policy.uses_step
    if isinstance(policy, Mapping):
        table = {(_key(state), 0): _checked(state, choice) for state, choice in policy.items()}
        return lambda state, step: _look_up(table, state, 0, False), False
    if callable(policy):
        return _from_function(policy)
    hint = " Pass its .policy." if hasattr(policy, "policy") else ""
    raise PlayoutError(
        'A policy is a Policy, "random", a dict, an array, a function or a table, '
        f"not a {type(policy).__name__}.{hint}"
    )


def _need_states(log: Log) -> None:
    if not log.names["state"]:
        raise PlayoutError(
            f"The policy needs each row's state, and {log.sheet.title} has no column 'state'. Name the column or "
            f"columns with state=; it has {brief(log.sheet.names)}."
        )


def _picker(wanted: list[str], fields: list[str]) -> Callable[[Any], Any]:
    """A function that takes the `wanted` fields, in that order, out of a state with these `fields`."""
    places = {column_key(field).removeprefix("state").strip("."): i for i, field in enumerate(fields)}
    order = [places.get(column_key(name).removeprefix("state").strip(".")) for name in wanted]
    if not wanted:
        return lambda state: ()
    if None in order or len(fields) == 1:
        return lambda state: state
    return lambda state: tuple(state[i] for i in order)


def _look_up(table: Mapping[Any, Choice], state: Any, step: int, uses_step: bool) -> Choice:
    try:
        return table[_key(state), step]
    except KeyError:
        raise UnknownStateError(
            f"the policy has no action for state {brief(state)}{f' at step {step}' * uses_step}."
        ) from None


def _keyed(choice: Choice) -> Choice:
    return {_key(action): share for action, share in choice.items() if share}


def _checked(state: Any, choice: Any) -> Choice:
    if not isinstance(choice, Mapping):
        return {_key(choice): 1.0}
    try:
        if min(choice.values()) >= 0 and abs(sum(choice.values()) - 1) <= 1e-6:
            return _keyed(choice)
    except (TypeError, ValueError):
        pass
    raise PlayoutError(
        f"The policy's probabilities in state {brief(state)} must be at least 0 and sum to 1, not {brief(choice)}."
    )


def _from_policy(policy: Policy, fields: list[str]) -> Chooser:
    actions, codec = list(map(_key, policy.actions)), getattr(policy, "states", None)
    names = list(codec.columns(np.zeros((1, 1), np.int64))) if codec is not None and len(fields) > 1 else []
    pick = _picker(names, fields)

    def choose(state: Any, step: int) -> Choice:
        if codec is not None and len(names) == len(fields) > 1:  # Columns back into the problem's own shape.
            state = codec.assemble(iter(pick(state)))
        weights = policy.weights(state, step)
        return {actions[action]: weights[action] for action in weights.nonzero()[0].tolist()}

    return choose


def _from_array(policy: np.ndarray, log: Log) -> np.ndarray:
    _need_states(log)
    if policy.ndim not in (1, 2) or (policy.ndim == 2 and policy.dtype.kind not in "biuf"):
        raise PlayoutError(
            f"A policy array holds numbers in the shape (states, actions), not {policy.shape}."
        )
    numbers = []
    for role, labels, codes, size in zip(
        ("state", "action"), (log.states, log.actions), (log.state, log.action), policy.shape
    ):
        is_row = np.array([isinstance(label, int) and 0 <= label < size for label in labels] + [True])
        if not is_row.all():
            message = f"the policy array has the {role}s 0 to {size - 1}, and this is not one. For labels, use a dict."
            log.refuse(~is_row[codes], role, message)
        numbers.append(np.array([label if fits else 0 for label, fits in zip(labels, is_row)], int))
    pairs = log.pairs
    if policy.ndim == 1:
        places = {_key(action): code for code, action in enumerate(log.actions)}
        taken = np.array([places.get(_key(action), -1) for action in policy[numbers[0]].tolist()])
        return 1.0 * (taken[pairs.state] == pairs.action)[pairs.of_row]
    is_right = (policy >= 0).all(1) & (np.abs(policy.sum(1, dtype=float) - 1) <= 1e-6)
    for state in numbers[0][pairs.state][~is_right[numbers[0][pairs.state]]][:1].tolist():
        _checked(state, dict(enumerate(policy[state].tolist())))
    return policy[numbers[0][pairs.state], numbers[1][pairs.action]].astype(float)[pairs.of_row]


def _from_function(function: Callable[..., Any]) -> tuple[Chooser, bool]:
    """It is called once for each distinct state, and again for each outcome of its draws."""
    try:
        takes = list(inspect.signature(function).parameters)[1:]
    except ValueError:  # A builtin, such as a dict's get.
        takes = []
    tape, repeats = Tape() if "rng" in takes else None, _REPEATS

    def enumerated(state: Any, step: int) -> Choice:
        extras = {name: value for name, value in (("rng", tape), ("step", step)) if name in takes}
        choice: dict[Any, float] = {}
        if tape:
            tape.rewind()
        for _ in range(_MAX_OUTCOMES):
            action = guarded(
                function,
                lambda: function(state, **extras),
                _action,
                None,
                lambda: f"In state {brief(state)}.",
            )
            choice[action] = choice.get(action, 0.0) + (tape.probability() if tape else 1.0)
            if not (tape and tape.advance()):
                return choice
        raise ModelError(place_of(function).say(f"the policy's draws have over {_MAX_OUTCOMES:,} outcomes."))

    def choose(state: Any, step: int) -> Choice:
        nonlocal repeats
        choice = enumerated(state, step)
        times, repeats = -(-repeats // 10), repeats * 9 // 10
        if any(enumerated(state, step) != choice for _ in range(times)):
            raise ModelError(
                place_of(function).say(
                    f"the policy gave different answers in state {brief(state)}.\n"
                    "For a random policy, add a parameter named rng and draw only from that."
                )
            )
        return choice

    return choose, "step" in takes


def _action(answer: Any) -> Any:
    if answer is None or isinstance(answer, dict | set):
        raise Misfit(f"the policy must return an action, not {brief(answer)}")
    return _key(answer)
