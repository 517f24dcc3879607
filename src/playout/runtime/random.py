"""Sampling: the same stream of numbers in compiled code and in the interpreter."""

import math
import secrets
from typing import Any

import numpy as np

from playout.runtime.alias import AliasTable
from playout.runtime.bits import advance, mix, multiply_high
from playout.runtime.draws import Draws
from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler, inlined
from playout.util.options import whole

MODEL, POLICY = 0, 1
"""The streams of one seed. A method that needs more of its own numbers them from 2."""

_SEARCH_LIMIT = 64.0  # Counts with a larger mean are split before they are searched for.
_BUCKET_BITS, _MEMO_SIZE, _COUNT_MASK = 10, 4096, 1023
_apart = compiler(forceinline=False)  # Rare or long paths, which would only bloat their callers.


def settle_seed(seed: int | None) -> int:
    """The user's seed, checked, or a fresh one to record in the result."""
    return secrets.randbelow(2**31) if seed is None else whole("seed", seed, 0)


class Random(Draws):
    """The random numbers that a model or policy receives (SplitMix64). Its whole state is `position`."""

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
        self.position = advance(self.position, 1)
        return mix(self.position)

    @inlined
    def unit(self) -> float:
        """A number in [0, 1)."""
        return _to_unit(self.bits())

    comparable = unit

    @inlined
    def below(self, count: int) -> int:
        """A whole number in [0, count)."""
        return multiply_high(self.bits(), count)

    @inlined
    def flip(self, p: float) -> bool:
        return self.unit() < p

    @inlined
    def pick(self, weights: np.ndarray) -> int:
        """A position in `weights`, in proportion to its weight."""
        total = 0.0
        for weight in weights:
            total += weight
        target, reached, position = self.unit() * total, 0.0, 0
        for weight in weights:
            reached += weight
            position += reached <= target
        return position

    @inlined
    def pick_from(self, table: AliasTable) -> int:
        """A position drawn by the alias method."""
        bits, count = self.bits(), np.uint64(len(table.aliases))
        column = multiply_high(bits, count)
        alias = table.aliases[np.uint64(column)]
        return column if _to_unit(bits * count) < table.cutoffs[np.uint64(column)] else alias

    @inlined
    def gaussian(self) -> float:
        return math.sqrt(2 * self.waiting_time()) * math.cos(2 * math.pi * self.unit())

    @inlined
    def waiting_time(self) -> float:
        return -math.log1p(-self.unit())

    @_apart
    def standard_gamma(self, shape: float) -> float:
        """Marsaglia and Tsang 2000."""
        seldom_called()
        boost = 1.0 if shape >= 1 else (1 - self.unit()) ** (1 / shape)
        d = (shape if shape >= 1 else shape + 1) - 1 / 3
        while True:
            x = self.gaussian()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and -self.waiting_time() < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v * boost

    @inlined
    def count_arrivals(self, mean: float) -> int:
        return self.invert(0.0, mean) if mean <= _SEARCH_LIMIT else self.count_many_arrivals(mean)

    @_apart
    def count_many_arrivals(self, mean: float) -> int:
        """Jump to the time of a late arrival (Knuth, volume 2, section 3.4.1)."""
        seldom_called()
        count = 0
        while mean > _SEARCH_LIMIT:
            ahead = int(mean * 0.875)
            time = self.standard_gamma(1.0 * ahead)
            if time >= mean:
                return count + self.count_successes(ahead - 1, mean / time)
            count, mean = count + ahead, mean - time
        return count + self.invert(0.0, mean)

    @_apart
    def count_successes(self, n: int, p: float) -> int:
        """Halve the trials at their median (Knuth, volume 2, section 3.4.1), then invert."""
        seldom_called()
        count = 0
        while n * min(p, 1 - p) > _SEARCH_LIMIT:
            half = (n + 1) // 2
            lower = self.standard_gamma(1.0 * half)
            median = lower / (lower + self.standard_gamma(n + 1.0 - half))
            if median <= p:
                count, n, p = count + half, n - half, (p - median) / (1 - median)
            else:
                n, p = half - 1, p / median
        odds = min(p, 1 - p) / max(p, 1 - p)
        rarer = min(self.invert(-odds, (n + 1) * odds), n)
        return count + (rarer if p <= 0.5 else n - rarer)

    @_apart
    def count_failures(self, n: float, p: float) -> int:
        if n == 1:
            return int(self.waiting_time() / -math.log1p(-p))
        return self.count_arrivals(self.standard_gamma(n) * (1 - p) / p)

    @inlined
    def invert(self, a: float, b: float) -> int:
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


@_apart
def _search(u: float, a: float, b: float) -> tuple[int, bool]:
    """The count at quantile `u`, and whether all of `u`'s bucket has that count."""
    seldom_called()
    mass = math.exp(-b if a == 0 else (a + b) / a * math.log1p(-a))
    count, below = 0, 0.0
    while below + mass <= u and below + mass > below:
        count, below = count + 1, below + mass
        mass *= a + b / count
    buckets = 1 << _BUCKET_BITS
    bucket = int(u * buckets)
    return count, below * buckets <= bucket and bucket + 1 <= (below + mass) * buckets
