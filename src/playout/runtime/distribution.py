"""A discrete distribution, prepared once and drawn with `rng.draw`."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.runtime.alias import alias_table
from playout.runtime.draw_arguments import SUM_TOLERANCE
from playout.runtime.tape import MAX_BRANCHES, TAIL

_LONGEST_TAIL = 100_000


class SciPyDistribution(Protocol):
    """A frozen discrete distribution, from either of SciPy's interfaces."""

    def pmf(self, value: Any, /) -> Any: ...

    def support(self) -> Any: ...


class Distribution:
    """A discrete distribution, prepared once so that `rng.draw` samples it in constant time.

    Exact methods list its values with their probabilities.

    Parameters
    ----------
    values : sequence or frozen SciPy distribution
        The values that can be drawn, or a discrete distribution of one number, such as `scipy.stats.poisson(5)`.
    probabilities : sequence of float, optional
        The probability of each value. Leave it out for a SciPy distribution.

    Attributes
    ----------
    values : list
        The values. An infinite tail stops where a probability of 1e-12 is left, which the last value absorbs.
    probabilities : ndarray
        The probability of each value.

    Raises
    ------
    PlayoutError
        If the probabilities are not one for each value, at least 0 and of sum 1; or if the SciPy distribution is
        continuous or lacks valid parameters.
    TooLargeError
        If the SciPy distribution has more than 2,000,000 likely values.

    Examples
    --------
    >>> import playout as po
    >>> demand = po.Distribution([0, 1, 2], [0.25, 0.5, 0.25])
    >>> float(demand.probabilities @ demand.values)
    1.0
    >>> po.Random(0).draw(demand) in demand.values
    True
    """

    def __init__(
        self, values: Iterable[Any] | SciPyDistribution, probabilities: Iterable[float] | None = None
    ) -> None:
        if probabilities is None:
            self._tabulate(*_from_scipy(values))
            self._extend_tail(values)
        else:
            self._tabulate(values, probabilities)

    def _tabulate(self, values: Any, probabilities: Any) -> None:
        self.values = values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)
        masses = np.array(list(probabilities), np.float64)
        if masses.shape != (len(self.values),):
            raise PlayoutError(
                f"A Distribution has {len(self.values)} values and {masses.size} probabilities."
            )
        if not (masses >= 0).all():
            raise PlayoutError(
                f"A Distribution's probabilities must be at least 0, and one is {masses.min()}."
            )
        tolerance = 5e-7 if np.asarray(probabilities).dtype == np.float32 else SUM_TOLERANCE
        if abs(masses.sum() - 1) > tolerance:
            raise PlayoutError(f"A Distribution's probabilities must sum to 1, not {masses.sum():.12g}.")
        self._probabilities = masses / masses.sum()
        self.outcomes = self.values
        self.table = alias_table(self._probabilities)

    def _extend_tail(self, frozen: Any) -> None:
        """Let `outcomes` go further than `values`, for exact methods to list if the rest of the tail matters."""
        if frozen.support()[1] <= self.values[-1]:
            return
        tail = self.values[-1] + np.arange(min(16 * len(self.values) + 100, _LONGEST_TAIL))
        self.outcomes = self.values[:-1] + tail.tolist()
        masses = frozen.pmf(tail)
        masses[-1] += _above(frozen, tail[-1])
        self.table = self.table._replace(probabilities=np.append(self._probabilities[:-1], masses))

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each of `values`, as a new array."""
        return self._probabilities.copy()

    def __repr__(self) -> str:
        values = np.array2string(np.fromiter(self.values, object), separator=", ", threshold=12)
        return f"Distribution({values}, {np.array2string(self.probabilities, separator=', ', threshold=12)})"


def _support(frozen: Any) -> tuple[Any, Any]:
    """The least and the greatest value of a SciPy distribution, or an error if it is not one that can be listed."""
    bases = {kind.__name__ for kind in type(frozen).__mro__}
    if not (hasattr(frozen, "pmf") and hasattr(frozen, "support")) or bases & {
        "ContinuousDistribution",
        "Mixture",
    }:
        raise PlayoutError(
            "Distribution takes values and their probabilities, or a frozen SciPy discrete distribution of one "
            f"number, such as scipy.stats.poisson(5), not {type(frozen).__name__}."
        )
    try:
        low, high = frozen.support()
    except TypeError:
        raise PlayoutError(
            "Give this SciPy distribution its parameters, as in scipy.stats.poisson(5)."
        ) from None
    if np.ndim(low) or np.ndim(frozen.pmf(0)):
        raise PlayoutError(
            "This SciPy distribution has arrays as parameters. Make a Distribution for each entry."
        )
    if np.isnan(low):
        raise PlayoutError("This SciPy distribution has invalid parameters.")
    return low, high


def _above(frozen: Any, value: Any) -> Any:
    """The probability of more than `value`, for which SciPy's two interfaces have different names."""
    return frozen.sf(value) if hasattr(frozen, "sf") else frozen.ccdf(value)


def _from_scipy(frozen: Any) -> tuple[np.ndarray, np.ndarray]:
    low, high = _support(frozen)
    listed = getattr(frozen, "dist", frozen)
    if hasattr(listed, "xk"):
        return listed.xk + (low - listed.xk[0]), listed.pk
    middle = frozen.median()
    reach = 16
    while _above(frozen, middle + reach) > TAIL or frozen.cdf(middle - reach) > TAIL:
        reach *= 2
        if reach > MAX_BRANCHES:
            raise TooLargeError(f"This distribution has more than {MAX_BRANCHES:,} likely values: cap it.")
    if high - low < MAX_BRANCHES:
        values = np.arange(low, high + 1)
    else:
        values = np.arange(max(low, middle - reach), min(high, middle + reach) + 1)
        values = values[: np.argmax(_above(frozen, values) <= TAIL) + 1]
    masses = frozen.pmf(values)
    masses[0] += frozen.cdf(values[0] - 1)
    masses[-1] += _above(frozen, values[-1])
    return (values if (values % 1).any() else values.astype(np.int64)), masses
