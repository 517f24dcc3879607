"""Stopping a run after given numbers of episodes, to keep its results as they stand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from playout.errors import PlayoutError
from playout.parallel import run, stop_if_interrupted
from playout.util.options import whole

if TYPE_CHECKING:
    from playout.training.clock import Clock

T = TypeVar("T")


def read_marks(after: Any) -> list[int]:
    """The option `after`, as rising numbers of episodes."""
    return sorted({whole("after", mark) for mark in (after if isinstance(after, Iterable) else [after])})


def keep_history(
    clock: Clock,
    marks: list[int],
    drive: Callable[[Callable[[], None]], None],
    look: Callable[[], T],
    here: bool,
) -> dict[int, T]:
    """What `look` gives at each mark that the budget reaches. `drive(between)` learns until the clock is finished.

    Unless the work must run `here`, one thread serves all the marks, since starting one can outlast a short slice.
    """
    if not marks:
        return {}
    last = clock.max_episodes
    if marks[-1] > last:
        raise PlayoutError(f"after asks for episode {marks[-1]:,}, and there are only {last:,}.")
    history = {}

    def work() -> None:
        try:
            for mark in marks:
                clock.max_episodes = mark
                drive(stop_if_interrupted)
                if clock.episodes == mark:
                    history[mark] = look()
        finally:
            clock.max_episodes = last

    run(work, here=here)
    return history
