"""Which of a log's rows form an episode, and in what order."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.io import usual_names
from playout.io.labels import read_identifiers
from playout.io.ordering import episode_order, episode_starts, survey
from playout.io.sheet import Sheet
from playout.io.source import column_key
from playout.io.tally import tally, wide

NAME_THE_EPISODES = (
    "Name the column that says which episode a row is of with episode=. If every row is a whole episode, name "
    "one that differs on every row."
)
_SECONDS_SINCE_1970 = 1e9  # In 2001. No duration is this long.


class Episodes(NamedTuple):
    """Episode `e` has the rows `order[first[e]:first[e + 1]]`. `order` is None if the rows stay as they are."""

    first: np.ndarray
    order: np.ndarray | None = None
    gaps: int = 0
    """How often the clock jumps by more than 1 within an episode."""


def find_clock(sheet: Sheet) -> str | None:
    """The column that is surely a clock, by its name and by what it holds."""
    if step := sheet.usual(*usual_names.STEP):
        return step
    if (time := sheet.usual("time")) and sheet.holds(time) == "dates":
        return time
    timestamp = sheet.usual("timestamp")
    return timestamp if timestamp and sheet.holds(timestamp) != "times of day" else None


def groupings(sheet: Sheet, names: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Those of these columns that have no role and whose values repeat, with each row's number in them."""
    for name in names:
        if name not in sheet.claimed:
            # A column with blanks, or with objects that are no labels, does not say whose every row is.
            with suppress(PlayoutError, TypeError):
                labels, _, counts = tally(read_identifiers(sheet, name))
                if 1 < len(counts) < len(sheet):
                    yield name, labels


def find_subject(sheet: Sheet) -> tuple[str, np.ndarray] | None:
    """A column such as patient_id whose values repeat, and each row's number in it."""
    return next(groupings(sheet, sheet.all_usual(*usual_names.SUBJECT)), None)


def last_rows(sheet: Sheet, done: str | None) -> tuple[np.ndarray, list[str]]:
    """Which rows the sheet's flags make the last of an episode, and those flags' names."""
    marked = {name: sheet.flags(name) for name in filter(None, (done, *sheet.usual_flags(*usual_names.LAST)))}
    marked |= {name: ~sheet.flags(name) for name in sheet.usual_flags(*usual_names.NOT_DONE)}
    if not marked and (name := next(sheet.usual_flags(*usual_names.FIRST), None)):
        subject = find_subject(sheet)
        order = np.argsort(subject[1], kind="stable") if subject else np.arange(len(sheet))
        marked[name] = np.empty(len(sheet), bool)
        marked[name][order] = np.roll(sheet.flags(name)[order], -1)
    return np.logical_or.reduce([np.zeros(len(sheet), bool), *marked.values()]), list(marked)


def by_label(sheet: Sheet, episode: str, clock: str | None, is_checked: bool) -> Episodes:
    """The episodes that a column names. `is_checked` tells whether `done` or `next_state` will test their order."""
    groups = read_identifiers(sheet, episode)
    groups = wide(groups if groups.dtype.kind in "biu" else tally(groups)[0])
    if clock is None:
        episodes = _sorted(groups, np.arange(len(sheet)))[0]
        if not is_checked:
            _check_possible_clocks(sheet, groups, episodes)
        return episodes
    times = sheet.times(clock, groups)
    episodes, tie = _sorted(groups, times)
    if tie < 0:
        return episodes
    if not _counts_steps(clock):
        as_given = _sorted(groups, np.arange(len(sheet)))[0]
        if not _goes_back(times, as_given).any():
            return as_given
    assert episodes.order is not None
    advice = "" if _counts_steps(clock) else " The rows are not in order of time, so either could come first."
    raise PlayoutError(
        f"In {sheet.where(episodes.order[tie], clock)}: duplicate step. The same episode has it in "
        f"{sheet.where(episodes.order[tie - 1])}.{advice}"
    )


def restarts(sheet: Sheet, clock: str | None) -> str | None:
    """The column that counts steps and starts again, if there is one."""
    name = clock or sheet.usual("t")
    if name is None or not _counts_steps(name) or sheet.holds(name) != "numbers":
        return None
    steps = sheet.times(name)
    return name if 1 < np.count_nonzero(steps == steps.min()) < len(sheet) else None


def by_boundaries(
    sheet: Sheet, groups: np.ndarray | None, clock: str | None, counter: str | None, last: np.ndarray
) -> Episodes:
    """The episodes of a log that does not name them.

    One ends at a row flagged `last`, where the step `counter` starts again, and with its subject in `groups`.
    """
    name = counter or clock
    times = None if name is None else sheet.times(name, groups)
    order = np.arange(len(sheet))
    begins = order == 0
    if groups is not None:
        by_subject, tie = _sorted(wide(groups), order if times is None or name != clock else times)
        if tie >= 0:  # A subject has several episodes, or two rows on one day.
            by_subject = _sorted(wide(groups), order)[0]
        order = order if by_subject.order is None else by_subject.order
        begins[by_subject.first[:-1]] = True
    faulty, after_last = np.zeros(len(sheet), bool), np.r_[False, last[order[:-1]]]
    if times is not None and name is not None:
        times = times[order]
        is_back = np.r_[False, times[1:] <= times[:-1] if counter else times[1:] < times[:-1]]
        if counter:
            is_first = times == times.min()
            # A subject may join the log late. Any other episode has to begin with the first step.
            faulty[order] = ~is_first & (begins | after_last if groups is None else after_last & ~begins)
            begins |= is_first
        faulty[order] |= is_back & ~begins & ~after_last
        message = f"the rows do not go through one episode after another. {NAME_THE_EPISODES}"
        sheet.refuse(faulty, name, message)
    return Episodes(np.r_[np.flatnonzero(begins | after_last), len(sheet)], None if groups is None else order)


def _counts_steps(name: str) -> bool:
    return "step" in column_key(name) or column_key(name) == "t"


def _sorted(groups: np.ndarray, times: np.ndarray) -> tuple[Episodes, int]:
    """The rows by group and then by time, and the first place in that order where time stands still, or -1."""
    times = np.ascontiguousarray(times, float) if times.dtype.kind == "f" else wide(times)
    first = episode_starts(groups)
    gaps, row = survey(first, times)
    if row < 0 and len(first):
        return Episodes(first, None, gaps), -1
    groups, _, lengths = tally(groups)
    first = np.r_[0, np.cumsum(lengths)]
    order, ordered = np.empty(len(times), np.uint32), np.empty_like(times)
    episode_order(groups, times, first, order, ordered)
    gaps, row = survey(first, ordered)
    return Episodes(first, order, gaps), row


def _goes_back(times: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Which of the sheet's rows have an earlier time than the row before them in their episode."""
    order = np.arange(len(times)) if episodes.order is None else episodes.order
    is_back = np.zeros(len(times), bool)
    is_back[order[1:]] = times[order[1:]] < times[order[:-1]]
    is_back[order[episodes.first[:-1]]] = False
    return is_back


def _check_possible_clocks(sheet: Sheet, groups: np.ndarray, episodes: Episodes) -> None:
    """Refuse where a column such as `time` disagrees with the rows' order, and either could be right.

    The order stands if each episode's rows are together and the column neither holds dates nor starts alike in
    every episode, for then it is a measurement such as a duration.
    """
    for name in sheet.all_usual(*usual_names.TIME):
        try:
            times = sheet.times(name, groups)
        except PlayoutError:  # It orders nothing, so it is one more column to ignore.
            continue
        if not (is_back := _goes_back(times, episodes)).any():
            return
        is_scattered = np.count_nonzero(groups[1:] != groups[:-1]) >= len(episodes.first) - 1
        earliest = np.minimum.reduceat(
            times if episodes.order is None else times[episodes.order], episodes.first[:-1]
        )
        is_date = earliest.min() > _SECONDS_SINCE_1970 and sheet.holds(name) != "times of day"
        if is_scattered or earliest.min() == earliest.max() or is_date:
            sheet.refuse(
                is_back,
                name,
                f"this is earlier than the episode's previous row. To sort the rows by it, give step={name!r}. "
                "If it is no clock and the rows are in order, rename it.",
            )
