"""A log of past decisions, checked and put in order, episode by episode."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from playout.errors import PlayoutError
from playout.io.labels import tally
from playout.io.sheet import Sheet

ENDED = -1
UNKNOWN = -2
"""In `Log.endings`: the episode ended, or it was truncated and the log does not say what came next."""


class Pairs(NamedTuple):
    """The state-action pairs that a log has, sorted by state and then action."""

    of_row: np.ndarray
    state: np.ndarray
    action: np.ndarray
    visits: np.ndarray

    @classmethod
    def of(cls, state: np.ndarray, action: np.ndarray, width: int) -> Self:
        fits = (int(state.max()) + 1) * width < 2**31
        key = np.multiply(state, width, dtype=np.int32 if fits else np.int64)
        key += action
        of_row, keys, visits = tally(key)
        return cls(of_row, *np.divmod(keys.astype(np.int64), width), visits)

    def frequencies(self) -> np.ndarray:
        """Each pair's visits as a fraction of its state's."""
        return self.visits / np.bincount(self.state, self.visits)[self.state]


class Moments(NamedTuple):
    """The combinations of state and step that a log has, for policies that depend on the step."""

    of_row: np.ndarray
    state: np.ndarray
    step: np.ndarray
    pairs: Pairs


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
    split_by: list[str] = field(default_factory=list)
    """The columns that showed where episodes begin and end, if none names them."""
    minimize: bool = False
    """Whether the file holds costs. `reward` is then the negated cost, and `names["reward"]` the costs' column."""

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
        running = np.cumsum(ended[::-1])[::-1]
        full = int(ended[-1])
        # The probability of terminating at one step without a limit: as on average, or as just before.
        ending = max(ended[:-1].sum() / running[:-1].sum(), ended[-2] / running[-2])
        return bool(full >= max(3, 0.02 * self.n_episodes) and ending**full < 0.003)

    @cached_property
    def cut(self) -> np.ndarray:
        """Which episodes were truncated rather than terminated."""
        unfinished = None if self.done is None else ~self.done[self.first[1:] - 1]
        if unfinished is not None and (self.is_ragged or unfinished.any()):
            return unfinished
        return (self.lengths == self.longest) & (self.has_limit and self.longest > 1)

    @cached_property
    def moments(self) -> Moments:
        assert self.state is not None and self.action is not None
        step = np.arange(len(self.reward)) - np.repeat(self.first[:-1], self.lengths)
        of_row, keys, _ = tally(self.state.astype(np.int64) * self.longest + step)
        return Moments(
            of_row, *np.divmod(keys, self.longest), Pairs.of(of_row, self.action, len(self.actions))
        )

    @cached_property
    def pairs(self) -> Pairs:
        assert self.state is not None and self.action is not None
        return Pairs.of(self.state, self.action, len(self.actions))

    def behavior(self) -> np.ndarray:
        """Each row's logged probability or, if there is none, how often its action is taken in its state."""
        return self.pairs.frequencies()[self.pairs.of_row] if self.probability is None else self.probability

    def endings(self) -> np.ndarray:
        """What followed each episode's last row: a state that has rows of its own, `ENDED` or `UNKNOWN`."""
        following = np.where(self.cut, UNKNOWN, ENDED)
        last = self.first[1:] - 1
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


def listed(names: Any) -> list[str]:
    """None, one column's name or several, as a list."""
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]
