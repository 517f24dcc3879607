"""Which of a log's rows form an episode, and in what order.

The columns' names suggest the episodes. The checks at the end refuse them if the values say otherwise.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.io import usual_names
from playout.io.labels import read_identifiers, tally, wide
from playout.io.sheet import Sheet
from playout.io.source import column_key
from playout.runtime.jit import routine

NAME_THE_EPISODES = (
    "Name the column that says which episode a row is of with episode=. If every row is a whole episode, name "
    "one that differs on every row."
)
_SECONDS_SINCE_1970 = 1e9  # In 2001. No duration is this long.
_FEWEST_FLAGS = 20  # Fewer could fit a column by chance.
_ENOUGH_ROWS = 200_000  # To test a log of single decisions for links that no name suggests.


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
        episodes = _sort_rows(groups, np.arange(len(sheet)))[0]
        if not is_checked:
            _check_possible_clocks(sheet, groups, episodes)
        return episodes
    times = sheet.times(clock, groups)
    episodes, tie = _sort_rows(groups, times)
    if tie < 0:
        return episodes
    if not _counts_steps(clock):
        as_given = _sort_rows(groups, np.arange(len(sheet)))[0]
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
        by_subject, tie = _sort_rows(wide(groups), order if times is None or name != clock else times)
        if tie >= 0:  # A subject has several episodes, or two rows on one day.
            by_subject = _sort_rows(wide(groups), order)[0]
        order = order if by_subject.order is None else by_subject.order
        begins[by_subject.first[:-1]] = True
    faulty = np.zeros(len(sheet), bool)
    after_last = np.r_[False, last[order[:-1]]]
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


def _sort_rows(groups: np.ndarray, times: np.ndarray) -> tuple[Episodes, int]:
    """The rows by group and then by time, and the first place in that order where time stands still, or -1."""
    times = np.ascontiguousarray(times, float) if times.dtype.kind == "f" else wide(times)
    first = episode_starts(groups)
    gaps, row = check_clock(first, times)
    if row < 0 and len(first):
        return Episodes(first, None, gaps), -1
    groups, _, lengths = tally(groups)
    first = np.r_[0, np.cumsum(lengths)]
    order = np.empty(len(times), np.uint32)
    ordered = np.empty_like(times)
    episode_order(groups, times, first, order, ordered)
    gaps, row = check_clock(first, ordered)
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


@routine
def episode_starts(episode: np.ndarray) -> np.ndarray:
    """The row at which each episode begins, and the number of rows; empty unless the episodes are in order."""
    first = np.empty(len(episode) + 1, np.int64)
    count = 1
    for row in range(1, len(episode)):
        if episode[row] > episode[row - 1]:
            first[count] = row
            count += 1
        elif episode[row] < episode[row - 1]:
            return first[:0]
    first[0] = 0
    first[count] = len(episode)
    return first[: count + 1]


@routine
def check_clock(first: np.ndarray, time: np.ndarray) -> tuple[int, int]:
    """How often time jumps by more than 1 within an episode, and the first row where it fails to advance, or -1."""
    gaps = 0
    for episode in range(len(first) - 1):
        for row in range(first[episode] + 1, first[episode + 1]):
            now = time[np.uint64(row)]
            before = time[np.uint64(row - 1)]
            if now <= before:
                return 0, row
            gaps += now - before > 1
    return gaps, -1


@routine
def episode_order(
    episode: np.ndarray, time: np.ndarray, first: np.ndarray, order: np.ndarray, times: np.ndarray
) -> None:
    """Fill `order` with the rows by episode and then by time, and `times` with theirs: a counting sort first."""
    place = first.astype(np.uint32)
    for row in range(len(episode)):
        at = place[np.uint64(episode[row])]
        order[at] = row
        times[at] = time[row]
        place[np.uint64(episode[row])] = at + 1
    for group in range(len(first) - 1):
        begin = first[group]
        end = first[group + 1]
        gap = (end - begin) // 3 + 1
        while gap:  # Shell's sort: in place, and quick on the short episodes that most logs have.
            for i in range(begin + gap, end):
                row = order[i]
                moment = times[i]
                j = i
                while j - gap >= begin and times[j - gap] > moment:
                    order[j] = order[j - gap]
                    times[j] = times[j - gap]
                    j -= gap
                order[j] = row
                times[j] = moment
            gap = 0 if gap == 1 else gap * 4 // 9 | 1


def is_doubtful_subject(groups: np.ndarray, last: np.ndarray) -> bool:
    """Whether the subject changes between flags, yet its own rows do not end in one as an episode's would.

    Then either several episodes run side by side, or each one deals with several subjects.
    """
    changes = groups[1:] != groups[:-1]
    n_subjects = int(groups.max()) + 1
    if np.count_nonzero(changes) < n_subjects or not (changes & ~last[:-1]).any():
        return False
    ended = np.count_nonzero(last & _is_final(groups))
    return bool(ended < np.count_nonzero(last) or ended <= n_subjects / 2)


def check_flags(sheet: Sheet, last: np.ndarray, subject: str | None, groups: np.ndarray | None) -> None:
    """Refuse to split after the rows flagged `last` if the rows run backwards, or episodes run side by side."""
    if np.count_nonzero(last) < _FEWEST_FLAGS:
        return
    if groups is not None:
        is_first = _is_final(groups[::-1])[::-1]
        if is_first[last].all() and np.count_nonzero(last & ~_is_final(groups)) >= _FEWEST_FLAGS:
            raise PlayoutError(
                f"In {sheet.title}, each {subject!r} ends in its first row, so the rows seem to run backwards. "
                f"Put the oldest first, or give episode={subject!r} and name a column to sort by with step=."
            )
        return
    for name, labels in groupings(sheet, sheet.names):
        is_final = _is_final(labels)
        ends_each = is_final[last].all() and is_final[~last].mean() < 0.5
        if ends_each and (~is_final[:-1] & (labels[1:] != labels[:-1])).any():
            raise PlayoutError(
                f"In {sheet.title}, an episode ends only in the last row of each {name!r}, and those run side by "
                f"side. If each is an episode, give episode={name!r}. Otherwise, leave that column out."
            )


def check_independent(
    sheet: Sheet, state: np.ndarray, action: np.ndarray, subject: str | None, groups: np.ndarray | None
) -> None:
    """Refuse to judge the rows one by one if, beyond doubt, an action changes the state of a later row."""
    if groups is not None and _dependence(state, action, groups) > 1:
        raise _linked_by(sheet, subject)
    state = state[:_ENOUGH_ROWS]
    action = action[:_ENOUGH_ROWS]
    others = [name for name in sheet.names if name != subject and column_key(name).endswith("id")]
    for name, labels in groupings(sheet, others):
        if _acts_forward(state, action, labels[:_ENOUGH_ROWS]):
            raise _linked_by(sheet, name)
    if _acts_forward(state, action, np.zeros(len(state), np.int8)):
        raise PlayoutError(
            f"In {sheet.title}, a row's action changes the next row's state, so the rows cannot be judged one by "
            f"one. {NAME_THE_EPISODES}"
        )


def _linked_by(sheet: Sheet, name: str | None) -> PlayoutError:
    return PlayoutError(
        f"In {sheet.title}, what follows a row with the same {name!r} depends on its action, so the rows "
        f"cannot be judged one by one. If each {name!r} is an episode, give episode={name!r}. If every "
        "row is a whole episode, name a column that differs on every row."
    )


def _is_final(groups: np.ndarray) -> np.ndarray:
    """Which rows are the last of their group."""
    rows = np.arange(len(groups))
    final = np.zeros(int(groups.max()) + 1, np.int64)
    np.maximum.at(final, groups, rows)
    return final[groups] == rows


def _acts_forward(state: np.ndarray, action: np.ndarray, groups: np.ndarray) -> bool:
    """Whether an action tells of its group's next state, and far more than of the one before.

    A log that is sorted, or that drifts, or whose groups differ, links an action to both alike.
    """
    forward = _dependence(state, action, groups)
    return forward > 1 and forward > 4 * _dependence(state[::-1], action[::-1], groups[::-1])


def _dependence(state: np.ndarray, action: np.ndarray, groups: np.ndarray) -> float:
    """The evidence that the action in a state changes which state its group has next, if any. Chance stays under 1."""
    order = np.argsort(groups, kind="stable")
    n_states = int(state.max()) + 1
    state = state[order].astype(np.int64)
    action = action[order]
    following = np.where(np.r_[np.diff(groups[order]) == 0, False], np.roll(state, -1), n_states)

    def counted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, _, counts = tally(keys)
        return codes.astype(np.int64), counts[codes]

    pair, tries = counted(state * (int(action.max()) + 1) + action)
    seen = counted(pair * (n_states + 1) + following)[1] / tries
    expected = counted(state * (n_states + 1) + following)[1] / counted(state)[1]
    # Hoeffding's bound on the frequency of each state that follows a pair.
    return float((2 * tries * (seen - expected) ** 2).max() / np.log(1e4 * (pair.max() + 1) * n_states))
