"""Sampling: the same stream of numbers in compiled code and in the interpreter."""

import math
import secrets
from typing import Any

import numpy as np

from playout.runtime.alias import AliasTable
from playout.runtime.bits import advance, mix, multiply_high
from playout.runtime.draw_arguments import check_probabilities
from playout.runtime.draws import Draws
from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler, inlined
from playout.util.options import whole

MODEL = 0
POLICY = 1
"""The streams of one seed. A method that needs more of its own numbers them from 2."""

_SEARCH_LIMIT = 64.0  # Counts with a larger mean are split before they are searched for.
_BUCKET_BITS = 10
_MEMO_SIZE = 4096
_COUNT_MASK = 1023
_not_inlined = compiler(forceinline=False)  # Rare or long paths, which would only bloat their callers.


def settle_seed(seed: int | None) -> int:
    """The user's seed, checked, or a fresh one to record in the result."""
    return secrets.randbelow(2**31) if seed is None else whole("seed", seed, 0)


class Random(Draws):
    """The random number generator that a model or a policy receives as `rng`.

    Its draws have NumPy's names and meanings, and give the same numbers in compiled code and in the interpreter:

    - Discrete: `integers`, `bernoulli`, `binomial`, `poisson`, `geometric`, `negative_binomial`, `multinomial`,
      `hypergeometric`, `multivariate_hypergeometric`, `choice`, `permutation`, `shuffle`, and `draw` for a
      `Distribution`.
    - Continuous: `random`, `uniform`, `normal`, `exponential`, `gamma`, their `standard_` forms, `lognormal`, `beta`,
      `triangular`, `weibull`, `gumbel`, `logistic`, `laplace`, `pareto`, `power`, `rayleigh`, `wald`, `chisquare`,
      `standard_t`, `standard_cauchy`, `dirichlet` and `multivariate_normal`.

    Make one yourself to call a model's methods by hand. The other methods are primitives for playout's own kernels.

    Parameters
    ----------
    seed : int, optional
        A whole number from 0. By default a fresh one is taken from the operating system.
    stream : int, default 0
        Which of the seed's independent streams to use. Models draw from stream 0, and policies from stream 1.

    Attributes
    ----------
    position : int
        The generator's whole state. Assign an earlier value to repeat the draws that followed it.

    Raises
    ------
    PlayoutError
        If `seed` is negative or not a whole number.

    Notes
    -----
    The generator is SplitMix64 (Steele, Lea and Flood 2014).

    Examples
    --------
    >>> import playout as po
    >>> po.Random(7).poisson(5) == po.Random(7).poisson(5)
    True
    >>> po.Random(7).integers(6, size=(2, 3)).shape
    (2, 3)
    """

    position: Any

    def __init__(self, seed: int | None = None, stream: int = MODEL) -> None:
        super().__init__(position=0, memo=np.zeros(_MEMO_SIZE, np.int64))
        self.restart(settle_seed(seed), stream, 0)

    @inlined
    def restart(self, seed: int, stream: int, episode: int) -> None:
        """Move to the numbers that this seed gives this stream in this episode."""
        position = mix(advance(seed, 1))
        position = mix(advance(position, stream + 1))
        self.position = np.int64(mix(advance(position, episode + 1)))

    @inlined
    def bits(self) -> np.uint64:
        """The next 64 random bits."""
        self.position = advance(self.position, 1)
        return mix(self.position)

    @inlined
    def unit(self) -> float:
        """A number in [0, 1)."""
        return _to_unit(self.bits())

    _comparable = unit

    @inlined
    def below(self, count: int) -> int:
        """A whole number in [0, count)."""
        return multiply_high(self.bits(), count)

    @inlined
    def flip(self, p: float) -> bool:
        """True with probability `p`, which is not checked."""
        return self.unit() < p

    @inlined
    def pick(self, weights: np.ndarray) -> int:
        """A position in `weights`, in proportion to its weight."""
        total = 0.0
        for weight in weights:
            total += weight
        return _passed(weights, self.unit() * total)[0]

    @inlined
    def _pick_checked(self, p: np.ndarray) -> int:
        """`pick`, for a user's probabilities. One pass both checks them and draws, unless their sum is a little off."""
        u = self.unit()
        position, total, least = _passed(p, u)
        if least >= 0 and max(u, 1 - 1e-12) < total < 1 + 1e-12:
            return position
        return _passed_rescaled(p, u * total)

    @inlined
    def pick_from(self, table: AliasTable) -> int:
        """A position drawn by the alias method."""
        bits = self.bits()
        count = np.uint64(len(table.aliases))
        column = multiply_high(bits, count)
        alias = table.aliases[np.uint64(column)]
        return column if _to_unit(bits * count) < table.cutoffs[np.uint64(column)] else alias

    @inlined
    def _gaussian(self) -> float:
        """A standard normal number, by the Box-Muller transform."""
        return math.sqrt(2 * self._waiting_time()) * math.cos(2 * math.pi * self.unit())

    @inlined
    def _waiting_time(self) -> float:
        """A standard exponential number."""
        return -math.log1p(-self.unit())

    @_not_inlined
    def _standard_gamma(self, shape: float) -> float:
        """A gamma number of scale 1, by the method of Marsaglia and Tsang 2000."""
        seldom_called()
        boost = 1.0 if shape >= 1 else (1 - self.unit()) ** (1 / shape)
        d = (shape if shape >= 1 else shape + 1) - 1 / 3
        while True:
            x = self._gaussian()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and -self._waiting_time() < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v * boost

    @_not_inlined
    def _standard_beta(self, a: float, b: float) -> float:
        """A beta number, as one gamma number's share of two. Logarithms keep small shapes from underflowing."""
        if min(a, b) >= 1:
            first = self._standard_gamma(a)
            return first / (first + self._standard_gamma(b))
        log_first = math.log(self._standard_gamma(a + 1)) - self._waiting_time() / a
        log_second = math.log(self._standard_gamma(b + 1)) - self._waiting_time() / b
        return 1 / (1 + math.exp(log_second - log_first))

    @inlined
    def _count_arrivals(self, mean: float) -> int:
        """A Poisson count."""
        return self._invert(0.0, mean) if mean <= _SEARCH_LIMIT else self._count_many_arrivals(mean)

    @_not_inlined
    def _count_many_arrivals(self, mean: float) -> int:
        """Jump to the time of a late arrival (Knuth, volume 2, section 3.4.1)."""
        seldom_called()
        count = 0
        while mean > _SEARCH_LIMIT:
            ahead = int(mean * 0.875)
            time = self._standard_gamma(1.0 * ahead)
            if time >= mean:
                return count + self._count_successes(ahead - 1, mean / time)
            count = count + ahead
            mean = mean - time
        return count + self._invert(0.0, mean)

    @_not_inlined
    def _count_successes(self, n: int, p: float) -> int:
        """A binomial count. Halve the trials at their median (Knuth, volume 2, section 3.4.1), then invert."""
        seldom_called()
        count = 0
        while n * min(p, 1 - p) > _SEARCH_LIMIT:
            half = (n + 1) // 2
            lower = self._standard_gamma(1.0 * half)
            median = lower / (lower + self._standard_gamma(n + 1.0 - half))
            if median <= p:
                count = count + half
                n = n - half
                p = (p - median) / (1 - median)
            else:
                n = half - 1
                p = p / median
        odds = min(p, 1 - p) / max(p, 1 - p)
        rarer = min(self._invert(-odds, (n + 1) * odds), n)
        return count + (rarer if p <= 0.5 else n - rarer)

    @_not_inlined
    def _count_failures(self, n: float, p: float) -> int:
        """A negative binomial count, as a gamma mixture of Poisson counts."""
        if n == 1:
            return int(self._waiting_time() / -math.log1p(-p))
        return self._count_arrivals(self._standard_gamma(n) * (1 - p) / p)

    @inlined
    def _invert(self, a: float, b: float) -> int:
        """Draw the count whose probabilities follow P(k) = (a + b / k) P(k - 1), by inversion.

        The memo holds the answer for each small range of uniforms that gives only one. It changes the time
        that a draw takes, never its value.
        """
        bits = self.bits()
        tag = advance(0, advance(np.float64(b).view(np.int64), np.float64(a).view(np.int64)))
        slot = np.uint64((np.int64(bits >> np.uint64(64 - _BUCKET_BITS)) + (tag >> 52)) & (_MEMO_SIZE - 1))
        count = self.memo[slot] ^ (tag & ~_COUNT_MASK)
        if np.uint64(count) <= np.uint64(_COUNT_MASK):
            return count
        count, alone = _search(_to_unit(bits), a, b)
        if alone:
            self.memo[slot] = (tag & ~_COUNT_MASK) | count
        return count


@inlined
def _to_unit(bits: Any) -> float:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inlined
def _passed(weights: np.ndarray, target: float) -> tuple[int, float, float]:
    """How many of the running sums of `weights` do not exceed `target`; the last sum; and the least weight or 0."""
    total = 0.0
    least = 0.0
    count = 0
    for i in range(len(weights)):
        weight = np.float64(weights[i])
        total += weight
        least = weight if weight < least else least
        count += 1 if total <= target else 0
    return count, total, least


@_not_inlined
def _passed_rescaled(p: np.ndarray, target: float) -> int:
    seldom_called()
    check_probabilities(p)
    return _passed(p, target)[0]


@_not_inlined
def _search(u: float, a: float, b: float) -> tuple[int, bool]:
    """The count at quantile `u`, and whether all of `u`'s bucket has that count."""
    seldom_called()
    mass = math.exp(-b if a == 0 else (a + b) / a * math.log1p(-a))
    count = 0
    below = 0.0
    while below + mass <= u and below + mass > below:
        count = count + 1
        below = below + mass
        mass *= a + b / count
    buckets = 1 << _BUCKET_BITS
    bucket = int(u * buckets)
    return count, below * buckets <= bucket and bucket + 1 <= (below + mass) * buckets
