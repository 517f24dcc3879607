"""A log of past decisions, checked and put in order, episode by episode."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from playout.errors import PlayoutError
from playout.problems.log_kernels import episode_order, survey
from playout.problems.sheets.sheet import Sheet, read_sheet
from playout.problems.sheets.source import column_key
from playout.problems.sheets.tally import tally

ENDED, UNKNOWN = -1, -2
"""In `Log.endings`: the episode ended, or it was cut and the log does not say what came next."""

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


class Pairs(NamedTuple):
    """The state-action pairs that a log has, sorted by state and then action."""

    of_row: np.ndarray
    state: np.ndarray
    action: np.ndarray
    visits: np.ndarray

    @classmethod
    def of(cls, state: np.ndarray, action: np.ndarray, width: int) -> Self:
        key = np.multiply(state, width, dtype=np.int64)
        key += action
        of_row, keys, visits = tally(key)
        return cls(of_row, *np.divmod(keys, width), visits)

    def frequencies(self) -> np.ndarray:
        """Each pair's share of its state's visits."""
        return self.visits / np.bincount(self.state, self.visits)[self.state]


@dataclass(frozen=True)
class Log:
    """Episode `e` has the rows `first[e]:first[e + 1]`. States and actions are positions in their labels."""

    sheet: Sheet
    names: dict[str, Any]
    """The column that plays each role, or None."""
    first: np.ndarray
    reward: np.ndarray
    order: np.ndarray | None = None
    """Each row's place in the sheet, if that differs."""
    probability: np.ndarray | None = None
    target: np.ndarray | None = None
    done: np.ndarray | None = None
    state: np.ndarray | None = None
    action: np.ndarray | None = None
    next_state: np.ndarray | None = None
    states: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    gaps: int = 0
    """How often the numbers of a `step` column jump by more than 1 within an episode."""

    @property
    def n_episodes(self) -> int:
        return len(self.first) - 1

    @property
    def is_discrete(self) -> bool:
        """Whether it has states and actions, and the states recur."""
        rows = len(self.reward)
        return bool(self.names["state"] and self.states) and (rows < 30 or len(self.states) < 0.9 * rows)

    def columns(self, role: str) -> list[str]:
        return listed(self.names[role])

    def require_discrete(self, purpose: str) -> None:
        if not self.is_discrete:
            raise PlayoutError(
                f"{purpose} needs states that recur, and the {len(self.reward):,} rows of {self.sheet.title} "
                f"have {len(self.states):,} different ones. Put the states in bins first."
            )

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.first)

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def is_ragged(self) -> bool:
        return self.longest * self.n_episodes != len(self.reward)

    @cached_property
    def has_limit(self) -> bool:
        """Whether so many episodes have the greatest length that it must be a limit."""
        if not self.is_ragged:
            return True
        ended = np.bincount(self.lengths - self.lengths.min())
        running, full = np.cumsum(ended[::-1])[::-1], int(ended[-1])
        # The chance of ending at one step without a limit: as on average, or as just before.
        ending = max(ended[:-1].sum() / running[:-1].sum(), ended[-2] / running[-2])
        return bool(full >= max(3, 0.02 * self.n_episodes) and ending**full < 0.003)

    @cached_property
    def cut(self) -> np.ndarray:
        """Which episodes were stopped by a clock, not by reaching an end."""
        unfinished = None if self.done is None else ~self.done[self.first[1:] - 1]
        if unfinished is not None and (self.is_ragged or unfinished.any()):
            return unfinished
        return (self.lengths == self.longest) & (self.has_limit and self.longest > 1)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each row's position in its episode."""
        return np.arange(len(self.reward)) - np.repeat(self.first[:-1], self.lengths)

    @cached_property
    def pairs(self) -> Pairs:
        assert self.state is not None and self.action is not None
        return Pairs.of(self.state, self.action, len(self.actions))

    def behavior(self) -> np.ndarray:
        """Each row's logged probability or, if there is none, how often its action is taken in its state."""
        return self.pairs.frequencies()[self.pairs.of_row] if self.probability is None else self.probability

    def endings(self) -> np.ndarray:
        """What followed each episode's last row: a state that has rows of its own, `ENDED` or `UNKNOWN`."""
        following, last = np.where(self.cut, UNKNOWN, ENDED), self.first[1:] - 1
        if self.next_state is not None:
            goes_on = self.cut if self.done is None else ~self.done[last]
            after = self.next_state[last[goes_on]]
            following[goes_on] = np.where(np.isin(after, self.pairs.state), after, UNKNOWN)
        return following

    def only(self, episodes: np.ndarray) -> Self:
        """The log of the flagged episodes."""
        rows = np.flatnonzero(np.repeat(episodes, self.lengths))
        columns = "reward", "probability", "target", "done", "state", "action", "next_state"
        kept = {name: column[rows] for name in columns if (column := getattr(self, name)) is not None}
        first = np.r_[0, np.cumsum(self.lengths[episodes])]
        return replace(self, first=first, order=rows if self.order is None else self.order[rows], **kept)

    def refuse(self, faulty: np.ndarray, role: str, message: str, values: np.ndarray | None = None) -> None:
        """Raise at the first `faulty` row. `message` has a `{}` for that row's entry of `values`."""
        if faulty.any():
            order = np.arange(len(faulty)) if self.order is None else self.order
            flags = np.zeros(len(self.sheet), bool)
            flags[order[faulty]] = True
            text = message if values is None else message.format(values[order == flags.argmax()][0])
            self.sheet.refuse(flags, self.columns(role)[0], text)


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
    columns: dict[str, Any] = {"reward": sheet.numbers(names["reward"])}
    for role in "probability", "target":
        if names[role] is not None:
            columns[role] = _probabilities(sheet, names[role], role)
    if names["done"] is not None:
        columns["done"] = sheet.flags(names["done"])
    labels: dict[str, Any] = {}
    labelled = [*listed(names["state"]), *listed(names["action"])]
    if "action" in needs or (names["state"] and names["action"] and all(map(sheet.recurs, labelled))):
        labels["actions"], (columns["action"],) = sheet.labels(names["action"])
    if labels and not names["state"]:
        labels["states"], columns["state"] = [()], np.zeros(len(sheet), np.int64)
    elif labels:
        # What follows a row matters only where an episode was cut, so it may be blank elsewhere.
        fits = names["next_state"] and len(listed(names["next_state"])) == len(listed(names["state"]))
        both = [names["state"], names["next_state"]] if fits or given.get("next_state") else [names["state"]]
        labels["states"], codes = sheet.labels(*both, blank=[None, np.ones(len(sheet), bool)])
        columns.update(zip(("state", "next_state"), codes))
    first, order, gaps = _episodes(sheet, names["episode"], names["step"])
    if order is not None:
        columns = {role: column[order] for role, column in columns.items()}
    log = Log(sheet, names, first, order=order, gaps=gaps, **columns, **labels)
    if log.done is not None:
        early = log.done.copy()
        early[first[1:] - 1] = False
        advice = "Give each episode a label of its own" + (
            "." if names["step"] else ", or name the step column."
        )
        log.refuse(early, "done", f"the episode is done here, but has later rows. {advice}")
    return log


def listed(names: Any) -> list[str]:
    """None, one column's name or several, as a list."""
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]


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


def _episodes(
    sheet: Sheet, episode: str | None, step: str | None
) -> tuple[np.ndarray, np.ndarray | None, int]:
    """Where each episode begins, the order that puts the rows so (None if they are), and the gaps in steps."""
    if episode is None:
        return np.arange(len(sheet) + 1), None, 0
    groups, order = sheet.groups(episode), None
    groups = groups.astype(np.int64, copy=False) if groups.dtype.kind in "biu" else tally(groups)[0]
    times = np.arange(len(sheet)) if step is None else sheet.times(step)
    times = times.astype(float if times.dtype.kind == "f" else np.int64, copy=False)
    first, gaps, row = survey(groups, times)
    if row >= 0:
        groups = tally(groups)[0]
        order = episode_order(groups, times)
        first, gaps, row = survey(groups[order], times[order])
        if row >= 0:
            raise PlayoutError(
                f"In {sheet.where(order[row], step)}: duplicate step. The same episode has it in "
                f"{sheet.where(order[row - 1])}."
            )
    return first, order, gaps if column_key(step) == "step" else 0
