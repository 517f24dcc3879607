"""A new policy, in any form, as its probability of each logged action."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from playout.errors import ModelError, PlayoutError, UnknownStateError
from playout.io.cells import hashable
from playout.io.policy_file import field_column, read_policy_rows, state_columns
from playout.io.sheet import Sheet
from playout.io.source import column_key
from playout.loading import SUM_TOLERANCE, Form, form_of
from playout.offline.matching import check_actions, finder, key, keys, named_values, picker, reviver
from playout.policies.policy import Policy
from playout.problems.log import Log
from playout.runtime.faults import place_of
from playout.runtime.interpreter import brief, guarded
from playout.runtime.layout import Misfit
from playout.runtime.tape import Tape

Choice = Mapping[Any, float]
Chooser = Callable[[Any, int], Choice]

_REPEATS = 300  # How many calls of a function are made twice, to see that it has no randomness of its own.
_MAX_OUTCOMES = 1_000_000


def target_probabilities(policy: Any, log: Log) -> np.ndarray:
    """For each row, the probability that the policy, as `open_form` gives it, takes the logged action."""
    assert log.state is not None and log.action is not None
    form = form_of(policy)
    if form is Form.RANDOM:
        return np.full(len(log.action), 1 / len(log.actions))
    if form is Form.ARRAY:
        return _from_array(np.asarray(policy), log)
    choose, uses_step = _chooser(policy, form, log)
    every = np.arange(len(log.states))
    situation, states, steps, pairs = log.moments if uses_step else (log.state, every, 0 * every, log.pairs)
    codes = {key(action): code for code, action in enumerate(log.actions)}
    same = np.array([codes[key(action)] for action in log.actions])  # One code for 1 and "1".
    find = finder(codes)
    offered: dict[Any, int] = {}  # Each of the policy's actions, with its code in the log or -1.
    by_code: dict[int, float] = {}
    of_pair = []
    current = -1
    for code, logged in zip(pairs.state.tolist(), same[pairs.action].tolist()):
        if code != current:
            by_code = {}
            current = code
            try:
                choice = choose(log.states[states[code]], int(steps[code]))
            except UnknownStateError as error:
                log.refuse(situation == code, "state", str(error))
            for action, probability in choice.items():
                if action not in offered:
                    found = [*map(codes.get, keys(action)), find(key(action)), -1]
                    offered[action] = next(code for code in found if code is not None)
                by_code[offered[action]] = probability
        of_pair.append(by_code.get(logged, 0.0))
    check_actions(offered, set(map(key, policy.actions)) if form is Form.POLICY else (), log)
    return np.array(of_pair)[pairs.of_row]


def _chooser(policy: Any, form: Form, log: Log) -> tuple[Chooser, bool]:
    """A function from a state and a step to each action's probability, and whether the step matters."""
    if form is Form.SHEET:
        return _from_sheet(policy, log)
    _need_states(log)
    if form is Form.POLICY:
        return _from_policy(policy, log.columns("state")), policy.uses_step
    if form is Form.MAPPING:
        choices = {state: _checked(state, choice) for state, choice in policy.items()}
        table = {(spelling, 0): choice for state, choice in choices.items() for spelling in keys(state)}
        return _looking_up(table, lambda state: state, uses_step=False), False
    return _from_function(policy, "None" in log.actions)


def _need_states(log: Log) -> None:
    if not log.names["state"]:
        raise PlayoutError(
            f"The policy needs each row's state, and {log.sheet.title} has no column 'state'. Name the column or "
            f"columns with state=; it has {brief(log.sheet.names)}."
        )


def _from_sheet(sheet: Sheet, log: Log) -> tuple[Chooser, bool]:
    fields = log.columns("state")
    inner = _inner_fields(sheet, log)
    rows = read_policy_rows(sheet, list(inner.values()) or fields, log.columns("action")[0], log.actions)
    if rows.fields:
        _need_states(log)
    pick = (
        (lambda state: tuple(map(named_values(state).get, inner))) if inner else picker(rows.fields, fields)
    )
    table = {(key(state), step): choice for (state, step), choice in rows.choices().items()}
    return _looking_up(table, pick, rows.uses_step), rows.uses_step


def _inner_fields(sheet: Sheet, log: Log) -> dict[str, str]:
    """Where the log has whole states in one column, the sheet's column for each of their fields that it names.

    There are none if the sheet has whole states too, or has every field in its place, under names of its own.
    """
    if len(own := log.columns("state")) != 1 or own[0] in sheet or "state" in sheet:
        return {}
    sample = log.states[:: -1 - len(log.states) // 100]
    names = dict.fromkeys(name for state in sample for name in named_values(state))
    columns = {name: field_column(sheet, name) for name in names}
    found = {name: column for name, column in columns.items() if column in sheet}
    theirs = list(map(column_key, state_columns(sheet)))
    is_renamed = len(found) < len(names) == len(theirs) and all(
        name not in found or column_key(found[name]) == other for name, other in zip(names, theirs)
    )
    return {} if is_renamed else found


def _looking_up(table: Mapping[Any, Choice], pick: Callable[[Any], Any], uses_step: bool) -> Chooser:
    """`table` is by the `key` of what `pick` takes from a state, and by step."""
    find = finder(table)

    def choose(state: Any, step: int) -> Choice:
        state = pick(state)
        if choice := find((key(state), step)):
            return choice
        when = f" at step {step}" if uses_step else ""
        raise UnknownStateError(f"the policy has no action for state {brief(state)}{when}.")

    return choose


def _checked(state: Any, choice: Any) -> Choice:
    if not isinstance(choice, Mapping):
        return {hashable(choice): 1.0}
    try:
        if min(choice.values()) >= 0 and abs(sum(choice.values()) - 1) <= SUM_TOLERANCE:
            return choice
    except (TypeError, ValueError):
        pass
    raise PlayoutError(
        f"The policy's probabilities in state {brief(state)} must be at least 0 and sum to 1, not {brief(choice)}."
    )


def _from_policy(policy: Policy, fields: list[str]) -> Chooser:
    actions = policy.actions
    codec = getattr(policy, "states", None)
    layout = getattr(getattr(codec, "inner", None), "layout", None)
    revive = reviver(getattr(leaf, "cls", None) for leaf, _ in (layout.leaves() if layout else ()))
    names = list(codec.columns(np.zeros((1, 1), np.int64))) if codec is not None and len(fields) > 1 else []
    pick = picker(names, fields)

    def choose(state: Any, step: int) -> Choice:
        if codec is not None and len(names) == len(fields) > 1:  # Columns back into the problem's own shape.
            state = codec.assemble(iter(pick(state)))
        weights = policy.weights(revive(state), step)
        return {actions[action]: weights[action] for action in weights.nonzero()[0].tolist()}

    return choose


def _from_array(policy: np.ndarray, log: Log) -> np.ndarray:
    if policy.shape[:1] == log.reward.shape and len(policy) - 1 not in log.states:
        raise PlayoutError(
            f"The policy array has a row for each of the log's {len(policy):,} rows, but an array is read as a row "
            "for each state. Put the new policy's probability of each logged action in a column, and name it with "
            "target=. If the rows are states after all, pass a dict or a function."
        )
    _need_states(log)
    if policy.ndim not in (1, 2) or (policy.ndim == 2 and policy.dtype.kind not in "biuf"):
        raise PlayoutError(
            f"A policy array holds numbers in the shape (states, actions), not {policy.shape}."
        )
    numbers = []
    for role, labels, codes, size in zip(
        ("state", "action"), (log.states, log.actions), (log.state, log.action), policy.shape
    ):
        is_row = np.array([isinstance(label, int) and 0 <= label < size for label in labels])
        if not is_row.all():
            message = f"the policy array has the {role}s 0 to {size - 1}, and this is not one. For labels, use a dict."
            log.refuse(~is_row[codes], role, message)
        numbers.append(np.array([label if fits else 0 for label, fits in zip(labels, is_row.tolist())], int))
    pairs = log.pairs
    if policy.ndim == 1:
        places = {key(action): code for code, action in enumerate(log.actions)}
        taken = np.array([places.get(key(action), -1) for action in policy[numbers[0]].tolist()])
        return 1.0 * (taken[pairs.state] == pairs.action)[pairs.of_row]
    is_right = (policy >= 0).all(1) & (np.abs(policy.sum(1, dtype=float) - 1) <= SUM_TOLERANCE)
    for state in numbers[0][pairs.state][~is_right[numbers[0][pairs.state]]][:1].tolist():
        _checked(state, dict(enumerate(policy[state].tolist())))
    return policy[numbers[0][pairs.state], numbers[1][pairs.action]].astype(float)[pairs.of_row]


def _from_function(function: Callable[..., Any], may_be_none: bool) -> tuple[Chooser, bool]:
    """It is called once for each distinct state, and again for each outcome of its draws."""
    try:
        takes = list(inspect.signature(function).parameters)[1:]
    except ValueError:  # A builtin, such as a dict's get.
        takes = []
    tape = Tape() if "rng" in takes else None
    repeats = _REPEATS

    revive = reviver(getattr(getattr(function, "func", function), "__globals__", {}).values())

    def checked(answer: Any) -> Any:
        if (answer is None and not may_be_none) or isinstance(answer, dict | set):
            raise Misfit(f"the policy must return an action, not {brief(answer)}")
        return hashable(answer)

    def enumerated(state: Any, step: int) -> Choice:
        extras = {name: value for name, value in (("rng", tape), ("step", step)) if name in takes}
        choice: dict[Any, float] = {}
        if tape:
            tape.rewind()
        for _ in range(_MAX_OUTCOMES):
            action = guarded(
                function,
                lambda: function(revive(state), **extras),
                checked,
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
        times = math.ceil(repeats / 10)  # The first states get most of the repeats.
        repeats -= times
        if any(enumerated(state, step) != choice for _ in range(times)):
            raise ModelError(
                place_of(function).say(
                    f"the policy gave different answers in state {brief(state)}.\n"
                    "For a random policy, add a parameter named rng and draw only from that."
                )
            )
        return choice

    return choose, "step" in takes
