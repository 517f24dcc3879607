"""A discrete distribution, prepared once and drawn with `rng.draw`."""

from typing import Any

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.runtime.alias import alias_table
from playout.runtime.draws import SUM_TOLERANCE
from playout.runtime.tape import MAX_BRANCHES, TAIL

_LONGEST_TAIL = 100_000


class Distribution:
    """`Distribution(values, probabilities)`, or `Distribution(d)` for a frozen SciPy discrete distribution.

    `values` stops where 1e-12 of an infinite tail is left, which the last value absorbs. `outcomes` goes further,
    for exact methods to list if the rest proves to matter.
    """

    def __init__(self, values: Any, probabilities: Any = None) -> None:
        frozen = values if probabilities is None else None
        if frozen is not None:
            values, probabilities = _from_scipy(frozen)
        self.values = values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)
        shares = np.array(list(probabilities), np.float64)
        if shares.shape != (len(self.values),):
            raise PlayoutError(
                f"A Distribution has {len(self.values)} values and {shares.size} probabilities."
            )
        if not (shares >= 0).all():
            raise PlayoutError(
                f"A Distribution's probabilities must be at least 0, and one is {shares.min()}."
            )
        if abs(shares.sum() - 1) > max(SUM_TOLERANCE, 5e-7 * (np.asarray(probabilities).dtype == np.float32)):
            raise PlayoutError(f"A Distribution's probabilities must sum to 1, not {shares.sum():.12g}.")
        self._probabilities = shares / shares.sum()
        self.outcomes, self.table = self.values, alias_table(self._probabilities)
        if frozen is not None and frozen.support()[1] > self.values[-1]:
            self._extend_tail(frozen)

    def _extend_tail(self, frozen: Any) -> None:
        tail = self.values[-1] + np.arange(min(16 * len(self.values) + 100, _LONGEST_TAIL))
        self.outcomes = self.values[:-1] + tail.tolist()
        shares = frozen.pmf(tail)
        shares[-1] += _above(frozen, tail[-1])
        self.table = self.table._replace(probabilities=np.append(self._probabilities[:-1], shares))

    @property
    def probabilities(self) -> np.ndarray:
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
    middle, reach = frozen.median(), 16
    while _above(frozen, middle + reach) > TAIL or frozen.cdf(middle - reach) > TAIL:
        reach *= 2
        if reach > MAX_BRANCHES:
            raise TooLargeError(f"This distribution has more than {MAX_BRANCHES:,} likely values: cap it.")
    if high - low < MAX_BRANCHES:
        values = np.arange(low, high + 1)
    else:
        values = np.arange(max(low, middle - reach), min(high, middle + reach) + 1)
        values = values[: np.argmax(_above(frozen, values) <= TAIL) + 1]
    shares = frozen.pmf(values)
    shares[0] += frozen.cdf(values[0] - 1)
    shares[-1] += _above(frozen, values[-1])
    return (values if (values % 1).any() else values.astype(np.int64)), shares
