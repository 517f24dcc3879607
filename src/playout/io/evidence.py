"""What a log's values, whatever their columns are called, say against the episodes that its names suggest."""

import numpy as np

from playout.errors import PlayoutError
from playout.io.episodes import NAME_THE_EPISODES, groupings
from playout.io.sheet import Sheet
from playout.io.source import column_key
from playout.io.tally import tally

_FEWEST_FLAGS = 20  # Fewer could fit a column by chance.
_ENOUGH_ROWS = (
    200_000  # For the links that no name suggests, which every log of single decisions is tested for.
)


def is_doubtful_subject(groups: np.ndarray, last: np.ndarray) -> bool:
    """Whether the subject changes between flags, yet its own rows do not end in one as an episode's would.

    Then either several episodes run side by side, or each one deals with several subjects.
    """
    changes, n_subjects = groups[1:] != groups[:-1], int(groups.max()) + 1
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
    state, action = state[:_ENOUGH_ROWS], action[:_ENOUGH_ROWS]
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
    rows, final = np.arange(len(groups)), np.zeros(int(groups.max()) + 1, np.int64)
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
    order, n_states = np.argsort(groups, kind="stable"), int(state.max()) + 1
    state, action = state[order].astype(np.int64), action[order]
    following = np.where(np.r_[np.diff(groups[order]) == 0, False], np.roll(state, -1), n_states)

    def counted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, _, counts = tally(keys)
        return codes.astype(np.int64), counts[codes]

    pair, tries = counted(state * (int(action.max()) + 1) + action)
    seen = counted(pair * (n_states + 1) + following)[1] / tries
    expected = counted(state * (n_states + 1) + following)[1] / counted(state)[1]
    # Hoeffding's bound on the share of each state that follows a pair.
    return float((2 * tries * (seen - expected) ** 2).max() / np.log(1e4 * (pair.max() + 1) * n_states))
