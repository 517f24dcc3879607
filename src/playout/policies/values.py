"""Numbers by state, or by state and action, looked up by the problem's own labels."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.io.cells import none_as_text
from playout.policies.text_map import text_map
from playout.results import Grid
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed
from playout.runtime.interpreter import brief

if TYPE_CHECKING:
    import pandas as pd


def side_by_side(fields: Mapping[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
    """The state's fields, then `columns`. A field with a column's name gets the prefix `state_`."""
    named = {f"state_{name}" if name in columns else name: field for name, field in fields.items()}
    return {name: none_as_text(column) for name, column in {**named, **columns}.items()}


class _Negated:
    """Layers that are computed on demand, with the other sign."""

    def __init__(self, layers: Any) -> None:
        self.layers = layers

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, step: int) -> np.ndarray:
        return 0.0 - self.layers[step]


class Values:
    """A number for each state, looked up as `values[state]`.

    Iterating and `np.asarray(values)` give the numbers in the order of `states`. Looking up a state that is not
    listed raises `UnknownStateError`, unless the result has a value for unlisted states.

    Attributes
    ----------
    states : list
        The states, as the problem gives them.
    array : numpy.ndarray
        The numbers, in the order of `states`.
    minimize : bool
        Whether they are costs.

    Examples
    --------
    >>> import playout as po
    >>> values = po.solve("gamble").values
    >>> values[0], list(values.items())
    (0.5, [(0, 0.5)])
    """

    minimize = False

    def __init__(
        self, listed: Listed, layers: Any, name: str = "value", missing: float | None = None
    ) -> None:
        """`layers[step]` is the array for a step, and may be computed on demand. Without a horizon there is one layer.

        A state that is not listed has the value `missing`, if that is given.
        """
        self.listed = listed
        self.layers = layers
        self.name = name
        self.missing = missing
        self._step = 0
        self._array = None

    @property
    def states(self) -> list[Any]:
        return self.listed.labels

    @property
    def array(self) -> np.ndarray:
        if self._array is None:
            self._array = self.layers[self._step]
        return self._array

    def at(self, step: int) -> Self:
        """Give the numbers at a later step, on which they depend under a horizon.

        Parameters
        ----------
        step : int
            The number of steps taken so far.

        Returns
        -------
        Values or QValues

        Raises
        ------
        PlayoutError
            If the step is negative or lies beyond the horizon.

        Examples
        --------
        >>> import playout as po
        >>> values = po.solve(po.Table([[[1.0]]], [[1.0]], horizon=3)).values
        >>> values[0], values.at(2)[0]
        (3.0, 1.0)
        """
        if len(self.layers) == 1 and step >= 0:
            return self
        if not 0 <= step < len(self.layers):
            raise PlayoutError(
                f"There are values for steps 0 to {len(self.layers) - 1}, not for step {step}."
            )
        later = copy.copy(self)
        later._step = step
        later._array = None
        return later

    def signed(self, sign: float) -> Self:
        """Give values that are rewards as costs, if `sign` is -1. Those that are costs already stay so.

        Parameters
        ----------
        sign : {1, -1}
            The `sign` of the problem's objective.

        Returns
        -------
        Values or QValues

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").values.signed(-1)[0]
        -0.5
        """
        if sign > 0 or self.minimize:
            return self
        costs = copy.copy(self)
        costs.minimize = True
        costs.layers = 0.0 - self.layers if isinstance(self.layers, np.ndarray) else _Negated(self.layers)
        costs.missing = None if self.missing is None else 0.0 - self.missing
        costs._array = None
        return costs

    def _row(self, state: Any) -> Any:
        if (row := self.listed.row(state)) >= 0:
            return self.array[row]
        if self.missing is None:
            raise UnknownStateError(
                f"There is no {self.name} for state {brief(state)}: no episode reaches it, except perhaps as its end."
            )
        return np.full(self.array.shape[1:], self.missing)

    def __getitem__(self, state: Any) -> Any:
        return self._row(state).item()

    def __contains__(self, state: Any) -> bool:
        try:
            row = self.listed.row(state)
        except UnknownStateError:
            return False
        return row >= 0 and not np.isnan(self.array[row]).all()

    def __len__(self) -> int:
        return len(self.listed)

    def __iter__(self) -> Iterator[Any]:
        """The numbers, in the order of `states`, as for an array."""
        return iter(self.array.tolist())

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Iterate over the pairs of a state and its number."""
        return zip(self.states, self.array.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype)

    def to_frame(self) -> pd.DataFrame:
        """A row for each state, under its own field names."""
        import pandas as pd

        return pd.DataFrame(side_by_side(self.listed.frame(), {self.name: self.array}))

    def _grid(self, header: list[str]) -> Grid:
        rows = [
            [
                brief(self.listed.inner.decode(encoded)),
                *(f"{x:.6g}" for x in np.ravel(numbers)[: len(header)]),
            ]
            for encoded, numbers in zip(self.listed.keys[:10], self.array)
        ]
        return Grid(
            f"The first 10 of {len(self):,} states" if len(self) > 10 else "", ["state", *header], rows
        )

    def grid(self) -> Grid:
        """A map if a state is two small whole numbers, and otherwise the first states."""
        known = np.flatnonzero(~np.isnan(self.array))
        cell = "{:.4g}" if self.array.dtype.kind == "f" else "{}"
        title = self.name.capitalize()
        as_map = text_map(self.listed, known, lambda row: cell.format(self.array[row] + 0), title)
        return as_map or self._grid([self.name])

    def __repr__(self) -> str:
        return self.grid().text()

    def _repr_html_(self) -> str:
        return self.grid().html()


class QValues(Values):
    """A number for each state and action, looked up as `q[state, action]`.

    A forbidden action has -inf, or +inf among costs, and one whose value is unknown has NaN. It has the methods of
    `Values`.

    Attributes
    ----------
    states : list
        The states, in the order of the rows of `array`.
    actions : tuple
        The actions, in the order of its columns.
    array : numpy.ndarray
        The numbers, with shape `(S, A)`.

    Examples
    --------
    >>> import playout as po
    >>> round(po.solve("gamble").q[0, "gamble"], 6)
    0.3
    """

    def __init__(
        self, listed: Listed, actions: Actions, layers: Any, name: str = "q", missing: float | None = None
    ) -> None:
        super().__init__(listed, layers, name, missing)
        self._actions = actions

    @property
    def actions(self) -> tuple[Any, ...]:
        return self._actions.labels

    def best(self) -> np.ndarray:
        """Each state's greatest known number, or its least among costs.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").q.best().tolist()
        [0.5]
        """
        return (np.fmin if self.minimize else np.fmax).reduce(self.array, axis=1)

    def __getitem__(self, pair: Any) -> Any:
        if type(pair) is not tuple or len(pair) != 2:
            raise UnknownStateError(f"Look up {self.name}[state, action], not {self.name}[{brief(pair)}].")
        return self._row(pair[0])[self._actions.index(pair[1])].item()

    def to_frame(self) -> pd.DataFrame:
        """A row for each allowed pair whose number is known."""
        import pandas as pd

        rows, actions = np.nonzero(np.isfinite(self.array))
        labels = self._actions.codec.columns(self._actions.keys[actions], "action")
        fields = self.listed.inner.columns(self.listed.keys[rows])
        return pd.DataFrame(side_by_side(fields, labels | {self.name: self.array[rows, actions]}), copy=False)

    def grid(self) -> Grid:
        return self._grid([repr(action) for action in self.actions[:8]])


class Visits(QValues):
    """How often each estimate was updated: `visits[state, action]`, or `visits[state]` over all of its actions.

    Examples
    --------
    >>> import playout as po
    >>> visits = po.learn("gamble", episodes=100, seed=0).visits
    >>> visits[0], visits[0, "safe"] + visits[0, "gamble"]
    (100, 100)
    """

    def __getitem__(self, key: Any) -> int:
        if type(key) is tuple and len(key) == 2:
            try:
                self.listed.row(key[0])
            except UnknownStateError:  # The state itself is a pair.
                pass
            else:
                return super().__getitem__(key)
        return self._row(key).sum().item()
