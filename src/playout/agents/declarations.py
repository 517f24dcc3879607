"""How an agent declares its tables."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError


@dataclasses.dataclass(frozen=True)
class TableDeclaration:
    """Stands for one of an agent's tables until a run makes it."""

    initial: float = 0.0

    def __post_init__(self) -> None:
        if not (np.ndim(self.initial) == 0 and np.asarray(self.initial).dtype.kind in "bif"):
            raise PlayoutError(
                f"po.{type(self).__name__} takes the number with which each cell starts, not {self.initial!r}."
            )

    if TYPE_CHECKING:  # In an agent's methods it is an array, and in `run.agent` a `Values`.

        def __get__(self, agent: Any, owner: Any = None) -> Any: ...

        def __set__(self, agent: Any, value: Any) -> None: ...


class ByState(TableDeclaration):
    """A table of an `Agent` with a number for each state. In the agent's methods it is a NumPy vector.

    Parameters
    ----------
    initial : float, int or bool, default 0.0
        What each cell holds at first. It also gives the dtype, so write `0.0` for a table of floats.

    Raises
    ------
    PlayoutError
        If `initial` is not a number.

    Examples
    --------
    >>> import playout as po
    >>> po.ByState(0)
    ByState(initial=0)
    """


class ByAction(TableDeclaration):
    """A table of an `Agent` with a number for each state and action. In the agent's methods it is a NumPy matrix.

    The table named `q` always holds floats, with `-inf` for a forbidden action.

    Parameters
    ----------
    initial : float, int or bool, default 0.0
        What each cell holds at first. It also gives the dtype, so write `0.0` for a table of floats.

    Raises
    ------
    PlayoutError
        If `initial` is not a number.

    Examples
    --------
    >>> import playout as po
    >>> po.ByAction(10.0)
    ByAction(initial=10.0)
    """
