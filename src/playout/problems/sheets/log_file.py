"""A `Log` from a file or frame with a row per decision."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.problems.log import Log, listed
from playout.problems.sheets.labels import read_identifiers, read_labels, recurs
from playout.problems.sheets.ordering import episode_order, episode_starts, survey
from playout.problems.sheets.sheet import Sheet, read_sheet
from playout.problems.sheets.source import column_key
from playout.problems.sheets.tally import tally, wide

USUAL_NAMES = {
    "episode": ("episode", "episode_id"),
    "step": ("step", "time_step", "time", "timestamp"),
    "state": ("state",),
    "action": ("action",),
    "reward": ("reward",),
    "probability": ("probability",),
    "next_state": ("next_state",),
    "done": ("done",),
    "target": (),
}

_SPANNING = "state", "next_state", "action"

Names = str | Sequence[str] | None


def read_log(
    source: Any, needs: Sequence[str], skips: Sequence[str] = (), fields: Sequence[str] = (), **given: Names
) -> Log:
    """Read a log. `given` maps roles to column names; those that it `needs` must be there.

    States and actions that are not needed are read only if they are discrete. `fields` are the state's columns
    if none is given and none has the usual name.
    """
    if unknown := given.keys() - USUAL_NAMES.keys():
        raise PlayoutError(f"Unknown option {min(unknown)!r}. Columns are named by {', '.join(USUAL_NAMES)}.")
    named = [name for names in given.values() for name in listed(names)]
    sheet = read_sheet(source, [*named, *(name for usual in USUAL_NAMES.values() for name in usual)])
    if (
        fields
        and not given.get("state")
        and not sheet.spanning("state")
        and all(name in sheet for name in fields)
    ):
        given["state"] = fields
    names: dict[str, Any] = {
        role: None if role in skips else _find(sheet, role, given.get(role), role in needs)
        for role in USUAL_NAMES
    }
    first, order, gaps = _episodes(sheet, names["episode"], names["step"])
    columns: dict[str, Any] = {"reward": sheet.numbers(names["reward"])}
    for role in "probability", "target":
        if names[role] is not None:
            columns[role] = _probabilities(sheet, names[role], role)
    if names["done"] is not None:
        columns["done"] = sheet.flags(names["done"])
    labelled = [*listed(names["state"]), *listed(names["action"])]
    if "action" in needs or (
        names["state"] and names["action"] and all(recurs(sheet, name) for name in labelled)
    ):
        columns |= _labels(sheet, names, bool(given.get("next_state")))
    if order is not None:
        for role, column in columns.items():
            columns[role] = column[order] if isinstance(column, np.ndarray) else column
    log = Log(sheet, names, first, order=order, gaps=gaps, **columns)
    if log.done is not None:
        early = log.done.copy()
        early[first[1:] - 1] = False
        advice = "Give each episode a label of its own" + (
            "." if names["step"] else ", or name the step column."
        )
        log.refuse(early, "done", f"the episode is done here, but has later rows. {advice}")
    return log


def _find(sheet: Sheet, role: str, given: Names, needed: bool) -> Any:
    """The column, or for states and actions the columns, that play a role."""
    if given is not None:
        if len(listed(given)) != 1 and role not in _SPANNING:
            raise PlayoutError(f"{role}= names one column, not {given!r}.")
        found = [sheet.names[sheet.index(name)] for name in listed(given)]
    else:
        found = [name for name in USUAL_NAMES[role] if name in sheet][:1]
        if role in _SPANNING:  # action_probability is no part of the action.
            found = [name for name in sheet.spanning(role) if not re.search("prob|mask", name.lower())]
    if needed and not found:
        advice = f"Name it with {role}="
        if role == "probability":
            advice += ", or, if none was logged and states are discrete, ask for estimate_probabilities=True"
        try:
            sheet.index(role)
        except PlayoutError as error:
            raise PlayoutError(f"{error} {advice}.") from None
    return found[0] if len(found) == 1 else found or None


def _probabilities(sheet: Sheet, name: str, role: str) -> np.ndarray:
    values = sheet.numbers(name)
    low, high = values.min(), values.max()
    if low < 0 or high > 1 or (low == 0 and role == "probability"):
        if high <= 0 and low < 0:
            advice = " No value is positive: if these are log-probabilities, take exp() of them first."
        elif high > 1:
            advice = (
                " Percentages must be divided by 100, and densities of continuous actions cannot be used."
            )
        else:
            advice = " An action that was taken cannot have had no chance; keep more digits." * bool(low == 0)
        span = "(0, 1]" if role == "probability" else "[0, 1]"
        faulty = (values < 0) | (values > 1 + 1e-6) | ((values == 0) & (role == "probability"))
        sheet.refuse(faulty, name, lambda row: f"the probability {values[row]:g} is outside {span}.{advice}")
    return values


def _labels(sheet: Sheet, names: dict[str, Any], next_is_named: bool) -> dict[str, Any]:
    """The fields of a `Log` that hold its states and actions."""
    actions, (action,) = read_labels(sheet, names["action"])
    found = {"actions": actions, "action": action}
    if not names["state"]:
        return found | {"states": [()], "state": np.zeros(len(sheet), np.int32)}
    has_next = next_is_named or len(listed(names["next_state"])) == len(listed(names["state"]))
    roles = ["state", *["next_state"] * bool(has_next and names["next_state"])]
    # What follows a row matters only where an episode was cut, so it may be blank elsewhere.
    states, codes = read_labels(sheet, *(names[role] for role in roles), blank=True)
    return found | {"states": states, **dict(zip(roles, codes))}


def _episodes(
    sheet: Sheet, episode: str | None, step: str | None
) -> tuple[np.ndarray, np.ndarray | None, int]:
    """Where each episode begins, the order that puts the rows so (None if they are), and the gaps in steps."""
    if episode is None:
        return np.arange(len(sheet) + 1), None, 0
    groups, order = read_identifiers(sheet, episode), None
    groups = wide(groups if groups.dtype.kind in "biu" else tally(groups)[0])
    times = np.arange(len(sheet)) if step is None else sheet.times(step)
    times = np.ascontiguousarray(times, float) if times.dtype.kind == "f" else wide(times)
    first = episode_starts(groups)
    gaps, row = survey(first, times)
    if row >= 0 or not len(first):
        groups, _, lengths = tally(groups)
        first = np.r_[0, np.cumsum(lengths)]
        order, ordered = np.empty(len(times), np.uint32), np.empty_like(times)
        episode_order(groups, times, first, order, ordered)
        gaps, row = survey(first, ordered)
        if row >= 0:
            raise PlayoutError(
                f"In {sheet.where(order[row], step)}: duplicate step. The same episode has it in "
                f"{sheet.where(order[row - 1])}."
            )
    return first, order, gaps if column_key(step) == "step" else 0
