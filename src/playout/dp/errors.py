"""The advice that exact methods give when they cannot answer, and the guard against running out of memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from playout.errors import TooLargeError
from playout.util.memory import fits

MAKE_IT_FINITE = "Give the problem a discount below 1, a horizon, or average=True; or make its episodes end."
OR_SAMPLE = (
    "or use a method that samples: playout learn --method fitted-policy-iteration (po.FittedPolicyIteration) "
    "for a near-optimal policy, or playout plan."
)
MAKE_ROOM = f"Free some memory, give the problem fewer states, actions or outcomes, {OR_SAMPLE}"


def or_approximate(is_game: bool) -> str:
    """The end of a sentence that names the method for a model which is too large to list."""
    if is_game:
        return "or search the game with po.MCTS() (playout plan)."
    return (
        "or learn a policy with po.learn(problem, po.FittedPolicyIteration()) "
        "(playout learn --method fitted-policy-iteration)."
    )


@contextmanager
def within_memory(size: int = 0) -> Iterator[None]:
    """Refuse work whose `size` in bytes does not fit in memory, or that runs out of memory all the same."""
    try:
        if not fits(size):
            raise MemoryError
        yield
    except MemoryError:
        raise TooLargeError(f"Working on this table needs more than the free memory.\n{MAKE_ROOM}") from None
