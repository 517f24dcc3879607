"""A `Log` from a file or frame with a row per decision."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import usual_names
from playout.io.episodes import (
    NAME_THE_EPISODES,
    Episodes,
    by_boundaries,
    by_label,
    check_flags,
    check_independent,
    find_clock,
    find_subject,
    is_doubtful_subject,
    last_rows,
    restarts,
)
from playout.io.labels import read_labels, recurs
from playout.io.sheet import Sheet, read_sheet
from playout.io.source import column_key
from playout.problems.log import Log, listed

ROLES = "episode", "step", "state", "action", "reward", "probability", "next_state", "done", "target"

_COST = re.compile(r"((total|step|unit|daily|holding)?costs?|loss|losses|penalty|regret)(usd|eur|gbp|\W.*)?")
_SPANNING = "state", "next_state", "action"
_ALSO_STATE = (
    "episode",
    "step",
    "timestep",
    "time",
    "timestamp",
)  # These keep their roles as fields of a state.

Names = str | Sequence[str] | None


def read_log(
    source: Any, needs: Sequence[str], skips: Sequence[str] = (), fields: Sequence[str] = (), **given: Names
) -> Log:
    """Read a log. `given` maps roles to column names; those that it `needs` must be there.

    States and actions that are not needed are read only if they are discrete. `fields` are the state's columns
    if none is given and none has the usual name. With "episode" among `skips`, rows that have their next states
    need not form episodes.
    """
    if unknown := given.keys() - {*ROLES, "cost"}:
        raise PlayoutError(
            f"Unknown option {min(unknown)!r}. Columns are named by {', '.join(ROLES)} and cost."
        )
    named = [name for names in given.values() for name in listed(names)]
    sheet = read_sheet(source, [*named, *ROLES, "cost", "episode_id", "time_step", "time", "timestamp"])
    cost = _cost_column(sheet, given.get("reward"), given.get("cost"))
    if cost is not None:
        given["reward"] = cost
    if (
        fields
        and not given.get("state")
        and not sheet.spanning("state")
        and all(name in sheet for name in fields)
    ):
        given["state"] = fields
    names: dict[str, Any] = dict.fromkeys(ROLES)
    for role in "state", "action", "reward", "probability", "target", "next_state", "episode", "done", "step":
        if role not in skips or role == "episode":
            names[role] = _find(sheet, role, given.get(role), role in needs)
            sheet.claimed.update(name for name in listed(names[role]) if column_key(name) not in _ALSO_STATE)
    columns: dict[str, Any] = {
        role: _probabilities(sheet, names[role], role) for role in ("probability", "target") if names[role]
    }
    columns["reward"] = sheet.numbers(names["reward"])
    if cost is not None:
        columns |= {"reward": 0.0 - columns["reward"], "minimize": True}
    elif _COST.fullmatch(column_key(names["reward"])) and columns["reward"].max() > 0:
        raise PlayoutError(
            f"The column {names['reward']!r} of {sheet.title} holds costs, and a reward is better the more it is. "
            f"Name it with cost={names['reward']!r}."
        )
    if names["done"] is not None:
        columns["done"] = sheet.flags(names["done"])
    labelled = [*listed(names["state"]), *listed(names["action"])]
    if "action" in needs or (
        names["state"] and names["action"] and all(recurs(sheet, name) for name in labelled)
    ):
        columns |= _labels(sheet, names, bool(given.get("next_state")))
    try:
        return _in_episodes(sheet, names, columns, given.get("step") is not None)
    except PlayoutError:
        if "episode" not in skips or names["episode"] or "next_state" not in columns:
            raise
    columns.setdefault("done", columns["next_state"] < 0)
    return Log(sheet, names, np.arange(len(sheet) + 1), **columns)


def _cost_column(sheet: Sheet, reward: Names, cost: Names) -> Names:
    """The column of costs that takes the place of rewards, if any, given the user's names for the two."""
    if reward is not None and cost is not None:
        raise PlayoutError("Give reward= or cost=, not both.")
    if cost is not None and len(listed(cost)) != 1:
        raise PlayoutError(f"cost= names one column, not {cost!r}.")
    if reward is not None or cost is not None:
        return cost
    if sheet.usual("cost") and sheet.usual("reward"):
        raise PlayoutError(
            f"{sheet.title} has both a reward and a cost column. Say which counts, with "
            f"reward={sheet.usual('reward')!r} or cost={sheet.usual('cost')!r}."
        )
    return sheet.usual("cost")


def _in_episodes(sheet: Sheet, names: dict[str, Any], columns: dict[str, Any], step_is_named: bool) -> Log:
    """The log with its rows in episodes, checked against what `done`, `next_state` and `step` say."""
    is_checked = "next_state" in columns or ("done" in columns and columns["done"].any())
    split_by: list[str] = []
    if names["episode"]:
        episodes = by_label(sheet, names["episode"], names["step"], is_checked)
        advice = "Check that no row is missing, and that each episode has a label of its own"
        advice += "." if names["step"] else ". To sort its rows, name a column with step=."
    else:
        episodes, split_by = _unnamed_episodes(sheet, names, columns)
        advice = NAME_THE_EPISODES
    first, order, gaps = episodes
    if order is not None:
        columns = {role: v[order] if isinstance(v, np.ndarray) else v for role, v in columns.items()}
    counts_steps = column_key(names["step"]) in map(column_key, usual_names.STEP)
    log = Log(sheet, names, first, order=order, split_by=split_by, **columns)
    goes_on = np.ones(len(sheet), bool)
    goes_on[first[1:] - 1] = False
    if log.done is not None:
        log.refuse(log.done & goes_on, "done", f"the episode is done here, but has later rows. {advice}")
    if log.next_state is not None and log.state is not None:
        goes_on[:-1] &= (log.next_state[:-1] != log.state[1:]) & (log.next_state[:-1] >= 0)
        log.refuse(goes_on, "next_state", f"the episode's next row has another state. {advice}")
    elif counts_steps and not step_is_named and 0 < gaps < (len(sheet) - log.n_episodes) / 2:
        steps = sheet.times(names["step"])[slice(None) if order is None else order]
        log.refuse(
            goes_on & np.r_[np.diff(steps) > 1, False],
            "step",
            "the step after this one is missing, and its reward with it. If the numbers are meant to skip, "
            f"give step={names['step']!r}.",
        )
    return log


def _unnamed_episodes(
    sheet: Sheet, names: dict[str, Any], columns: dict[str, Any]
) -> tuple[Episodes, list[str]]:
    """The episodes of a log with no episode column, and the columns that show them. With none, each row is one."""
    last, flags = last_rows(sheet, names["done"])
    single_rows = Episodes(np.arange(len(sheet) + 1))
    if last.all():
        return single_rows, []
    counter = restarts(sheet, names["step"])
    subject, groups = find_subject(sheet) or (None, None)
    if "next_state" in columns:
        leads_on = bool(np.isin(columns["next_state"], columns["state"]).any())
    else:
        leads_on = names["next_state"] is not None
    sign = names["done"] or (listed(names["next_state"])[0] if leads_on else None)
    is_checked = counter or "next_state" in columns
    if groups is not None and (sign or last.any()) and not is_checked and is_doubtful_subject(groups, last):
        raise PlayoutError(
            f"In {sheet.title}, episodes go on from one row to another, and the column {subject!r} changes within "
            f"them. If it has no bearing on which episode a row is of, rename it. Otherwise, name the column "
            "that says so with episode=."
        )
    if last.any() and not is_checked:
        check_flags(sheet, last, subject, groups)
    if counter or last.any() or (sign and subject):
        split_by = [*listed(subject), *listed(counter), *flags]
        return by_boundaries(sheet, groups, names["step"], counter, last), split_by
    if sign:
        raise PlayoutError(
            f"The column {sign!r} of {sheet.title} shows that episodes go on from one row to another, but nothing "
            f"shows where they begin and end. {NAME_THE_EPISODES}"
        )
    if "state" in columns:
        check_independent(sheet, columns["state"], columns["action"], subject, groups)
    return single_rows, []


def _find(sheet: Sheet, role: str, given: Names, needed: bool) -> Any:
    """The column, or for states and actions the columns, that play a role."""
    if given is not None:
        if len(listed(given)) != 1 and role not in _SPANNING:
            raise PlayoutError(f"{role}= names one column, not {given!r}.")
        found = [sheet.names[sheet.index(name)] for name in listed(given)]
    elif role in _SPANNING:  # action_probability is no part of the action.
        found = [name for name in sheet.spanning(role) if not re.search("prob|mask", name.lower())]
    elif role == "episode":
        found = listed(sheet.usual(*usual_names.EPISODE))
    elif role == "done":
        found = listed(next(sheet.usual_flags(*usual_names.DONE), None))
    elif role == "step":
        found = listed(find_clock(sheet))
    else:
        found = [] if role == "target" else listed(sheet.usual(role))
    if needed and not found:
        costs = [name for name in sheet.names if _COST.fullmatch(column_key(name))]
        if role == "reward" and costs:
            raise PlayoutError(
                f"{sheet.title} has the column {costs[0]!r} and no column 'reward' or 'cost'. "
                f"If less of it is better, name it with cost={costs[0]!r}."
            )
        advice = f"Name it with {role}="
        if role == "probability":
            advice += ", or, if none was logged and states are discrete, ask for estimate_probabilities=True"
        try:
            sheet.index(role)
        except PlayoutError as error:
            raise PlayoutError(f"{error} {advice}.") from None
    return found[0] if len(found) == 1 else found or None


def _probabilities(sheet: Sheet, name: str, role: str) -> np.ndarray:
    values = sheet.numbers(name, small=True)
    low = values.min()
    high = values.max()
    if low < 0 or high > 1 or (low == 0 and role == "probability"):
        if high <= 0 and low < 0:
            advice = " No value is positive: if these are log-probabilities, take exp() of them first."
        elif high > 1:
            advice = (
                " Percentages must be divided by 100, and densities of continuous actions cannot be used."
            )
        elif low == 0:
            advice = " An action that was taken cannot have had no chance; keep more digits."
        else:
            advice = ""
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
    roles = ["state", "next_state"] if has_next and names["next_state"] else ["state"]
    # What follows a row matters only where an episode was truncated, so it may be blank elsewhere.
    states, codes = read_labels(sheet, *(names[role] for role in roles), blank=True)
    return found | {"states": states, **dict(zip(roles, codes))}
