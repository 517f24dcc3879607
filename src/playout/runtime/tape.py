"""Enumeration: an `rng` that takes every outcome of its draws in turn, over reruns of the same call."""

import operator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types
from numba.extending import overload

from playout.errors import NotEnumerableError, TooLargeError
from playout.runtime.alias import AliasTable
from playout.runtime.bits import advance, mix
from playout.runtime.draw_arguments import check_probabilities
from playout.runtime.draws import Draws
from playout.runtime.jit import compiler, inlined
from playout.runtime.pointer import NOTHING, call

TAIL = 1e-12  # The probability at which an infinite tail is cut, at first.
LAST_OUTCOME = 1000  # The outcome that absorbs the rest of a tail is at most this many times as likely.
MAX_DRAWS = 1000  # In one call.
MAX_BRANCHES = 2_000_000  # The outcomes of one draw.
MAX_RUNS = 20_000_000  # The outcomes of one call.
MAX_SAMPLED = 20_000_000  # The draws of one run that may be sampled.
MAX_BLOCKS = 64  # The lists and arrays that the key of a junction may hold.
_SPARE_DRAWS = 100  # Places on the tape beyond `MAX_DRAWS`, for sampled draws.

# The kinds of junction. A junction's `site` is its number times `KINDS`, plus its kind.
STATEMENT, FOR_LOOP, WHILE_LOOP, KINDS = range(4)
SITES = 20 * KINDS  # Sites whose numbers differ by this share a bit of `watched_sites`.

UNIFORM, NORMAL, GAMMA, BETA = range(4)  # The kinds of continuous draw.

_WAY_OUT = (
    "\nUse a draw such as rng.poisson or rng.draw, or a method that samples: playout learn, playout plan."
)
_LISTED = "exact methods need draws that can be listed, and "
_UNIFORM = (
    f"{_LISTED}this draw is continuous.\nFor rng.random(size) < p, write rng.bernoulli(p, size).{_WAY_OUT}"
)
_CONTINUOUS = f"{_LISTED}this draw is continuous.{_WAY_OUT}"
_ARITHMETIC = f"{_LISTED}rng.random() is continuous unless it is only compared with numbers.{_WAY_OUT}"
TOO_DEEP = (
    f"one call can make more than {MAX_DRAWS:,} draws, too many to list. In place of a loop that draws again, count "
    f"the tries with rng.geometric, or draw once from the values that it accepts with rng.choice.{_WAY_OUT}"
)
_ENDLESS = f"a loop was still drawing after {MAX_SAMPLED:,} draws, so it may never end."
_TOO_WIDE = f"a draw has more than {MAX_BRANCHES:,} outcomes, too many to list.{_WAY_OUT}"
_not_inlined = compiler()


class Tape(Draws):
    """Records each draw's outcomes when it is first met, then turns through them like an odometer.

        tape.rewind()
        while True:
            ...  # One run, whose probability is tape.probability().
            if not tape.advance():
                break

    Draw `i` of the current run has the outcomes `ends[i]:ends[i + 1]`, and takes `taken[i]`. Those of the
    first `intact` draws are still there from earlier runs, and a count's `parameters[i]` say what they are.

    An infinite tail is cut where `tail` is left, and the last outcome absorbs that rest. `absorbed` is the most that
    one run's draws have lost so. The expectation of `contrast` times the reward is the rest's probability times the
    change in the reward over the last quarter of the tail.

    After `sample_rest`, the run's new draws each take one outcome at random, and the odometer does not turn them.

    A model's code may report the *junctions* that it passes: places at which a `key` of its variables settles the rest
    of the run. `junction_pointer` hears of those among `watched_sites` that an earlier run has not passed on the same
    draws. `compiler/junctions.py` marks them, and `dp/enumeration/merging.py` makes use of them.

    A continuous draw is refused, unless `node_pointer` offers the bits of some floats for it and returns 1.
    """

    absorbed: float
    junction_kinds: frozenset[int] = frozenset()  # Of those that the model has.

    def __init__(self, size: int = MAX_BRANCHES) -> None:
        depth = min(size, MAX_DRAWS + _SPARE_DRAWS)
        super().__init__(
            position=0,
            length=0,
            top=0,
            intact=0,
            tail=TAIL,
            absorbed=0.0,
            contrast=0.0,
            rests=np.zeros(depth),
            contrasts=np.empty(size),
            taken=np.zeros(depth, np.int64),
            ends=np.zeros(depth + 1, np.int64),
            run_probability=np.ones(depth + 1),
            intervals=np.zeros((depth, 2)),
            parameters=np.zeros((depth, 3)),
            values=np.empty(size, np.int64),
            masses=np.empty(size),
            node_pointer=NOTHING,
            shapes=np.zeros(2),  # Those of the continuous draw in hand.
            # Sampling.
            is_sampling=False,
            stream=0,
            n_sampled=0,
            breadth=1.0,  # The product of the sampled draws' numbers of outcomes.
            # Junctions.
            watched_sites=0,
            junction_pointer=NOTHING,
            n_loops=0,  # How many times this run has entered a marked loop.
            loop=0,  # What `enter_loop` gave for the junction's loop.
            key=np.zeros(2, np.int64),
            n_blocks=0,
            blocks=np.zeros((MAX_BLOCKS, 2), np.int64),  # The addresses that each noted container spans.
        )

    @inlined
    def rewind(self) -> None:
        self.position = self.length = 0
        self.contrast = 0.0
        self.is_sampling = False

    @inlined
    def probability(self) -> float:
        return self.run_probability[np.uint64(self.position)]

    @inlined
    def advance(self) -> bool:
        """Prepare the next run, unless there is none."""
        last = self.position - 1
        while last >= 0 and self.taken[np.uint64(last)] + 1 == self.ends[np.uint64(last + 1)]:
            last -= 1
        self.position = 0
        self.length = last + 1
        self.contrast = 0.0
        if last >= 0:
            self.taken[np.uint64(last)] += 1
        return last >= 0

    @inlined
    def is_new(self) -> bool:
        """Whether this draw has yet to `offer` its outcomes."""
        if self.position < self.length:
            return False
        draw = self.position
        if draw >= MAX_DRAWS and not self.is_sampling:
            raise TooLargeError(TOO_DEEP)
        self.top = self.taken[draw] = self.ends[draw]
        self.parameters[draw, 0] = np.nan
        self.intact = draw + 1
        self.rests[draw] = 0.0
        return True

    @inlined
    def offer(self, value: int, mass: float) -> None:
        if mass > 0:
            if self.top == len(self.values):
                raise TooLargeError(_TOO_WIDE)
            self.values[self.top] = value
            self.masses[self.top] = mass
            self.top += 1

    @inlined
    def take(self) -> int:
        draw = np.uint64(self.position)  # Unsigned indices need no test for negative ones.
        after = self.position + 1
        if self.position >= self.length:
            self.ends[np.uint64(after)] = self.top
            if self.is_sampling:
                return self.take_at_random()
            self.length = after
        outcome = np.uint64(self.taken[draw])
        self.position = after
        self.run_probability[np.uint64(after)] = self.run_probability[draw] * self.masses[outcome]
        return self.values[outcome]

    @inlined
    def sample_rest(self, seed: int) -> None:
        """Sample the draws from `length` on. Whoever asks for that turns `is_sampling` off after the run."""
        self.is_sampling = True
        self.stream = seed
        self.n_sampled = 0
        self.breadth = 1.0

    @inlined
    def next_fraction(self) -> float:
        self.stream = advance(self.stream, 1)
        return np.int64(mix(self.stream) >> np.uint64(11)) * 2.0**-53

    @_not_inlined
    def take_at_random(self) -> int:
        draw = self.position
        outcome = self.ends[draw]
        self.breadth *= self.top - outcome
        left = self.next_fraction() - self.masses[outcome]
        while left >= 0 and outcome + 1 < self.top:
            outcome += 1
            left -= self.masses[outcome]
        self.taken[draw] = outcome
        self.n_sampled += 1
        if self.n_sampled > MAX_SAMPLED:
            raise TooLargeError(_ENDLESS)
        # A loop may need more draws than the tape holds, and nothing replays them, so they go round.
        is_full = draw + 1 == len(self.taken) or self.top - self.ends[self.length] > len(self.values) // 4
        self.position = self.length if is_full else draw + 1
        return self.values[outcome]

    @inlined
    def take_with_tail(self) -> int:
        """`take`, for a draw that `cut_tail` has seen."""
        self.contrast += self.contrasts[np.uint64(self.taken[np.uint64(self.position)])]
        return self.take()

    @inlined
    def below(self, count: int) -> int:
        if self.is_new():
            self.offer_range(count)
        return self.take()

    @_not_inlined
    def offer_range(self, count: int) -> None:
        if self.is_sampling:
            self.breadth *= count
            self.offer(int(self.next_fraction() * count), 1.0)
        else:
            for value in range(count):
                self.offer(value, 1 / count)

    @inlined
    def flip(self, p: float) -> bool:
        if self.is_new():
            self.offer(1, p)
            self.offer(0, 1 - p)
        return self.take() == 1

    @inlined
    def pick(self, weights: np.ndarray) -> int:
        if self.is_new():
            for position in range(len(weights)):
                self.offer(position, np.float64(weights[position]))
            self.normalize()
        return self.take()

    @inlined
    def _pick_checked(self, p: np.ndarray) -> int:
        if self.position >= self.length:  # On a rerun they have been checked.
            check_probabilities(p)
        return self.pick(p)

    @inlined
    def pick_from(self, table: AliasTable) -> int:
        if self.is_new():
            self.offer_table(table.probabilities, len(table.cutoffs))
        return self.take_with_tail()

    @_not_inlined
    def offer_table(self, probabilities: np.ndarray, sampled: int) -> None:
        """Offer each position. Any beyond the first `sampled` are part of an infinite tail."""
        for position in range(len(probabilities)):
            self.offer(position, probabilities[position])
            if position >= sampled and probabilities[position] < 1e-7 * self.tail:
                break
        self.normalize()
        self.cut_tail(len(probabilities) > sampled)

    @inlined
    def _count_arrivals(self, mean: float) -> int:
        return self.count(0.0, mean, np.inf)

    @inlined
    def _count_successes(self, n: int, p: float) -> int:
        return n if p == 1 else self.count(-p / (1 - p), (n + 1) * p / (1 - p), 1.0 * n)

    @inlined
    def _count_failures(self, n: float, p: float) -> int:
        return self.count(1 - p, (n - 1) * (1 - p), np.inf)

    @inlined
    def count(self, a: float, b: float, most: float) -> int:
        """Draw from what `offer_counts` lists, which is often what it listed the last time."""
        draw = self.position
        parameters = self.parameters
        is_due = self.length <= draw < self.intact
        if is_due and parameters[draw, 0] == a and parameters[draw, 1] == b and parameters[draw, 2] == most:
            self.taken[draw] = self.ends[draw]
            self.top = self.ends[draw + 1]
        elif self.is_new():
            self.offer_counts(a, b, most)
            parameters[draw, 0] = a
            parameters[draw, 1] = b
            parameters[draw, 2] = most
        return self.take_with_tail()

    @_not_inlined
    def offer_counts(self, a: float, b: float, most: float) -> None:
        """Offer the counts up to `most` whose probabilities follow P(k) = (a + b / k) P(k - 1)."""
        mode = int(min(max(b / (1 - a), 0.0), most))
        count = mode
        mass = 1.0
        while count > 0 and mass > 1e-280 and mode - count < MAX_BRANCHES:
            count, mass = count - 1, mass / (a + b / count)
        least = 1e-12 * self.tail if most == np.inf else 1e-280
        while count <= most and (count <= mode + 1 or mass > least):
            self.offer(count, mass)
            count += 1
            mass *= a + b / count
        self.normalize()
        self.cut_tail(most == np.inf)

    @_not_inlined
    def normalize(self) -> None:
        """Scale the masses on offer to sum to 1."""
        masses = self.masses[self.ends[self.position] : self.top]
        scale = 1 / masses.sum()
        for i in range(len(masses)):
            masses[i] *= scale

    @_not_inlined
    def cut_tail(self, is_infinite: bool) -> None:
        """If the outcomes on offer go on for ever, let the last that is kept absorb at most `tail`."""
        draw = self.position
        masses = self.masses
        last = self.top - 1
        self.contrasts[self.ends[draw] : self.top] = 0.0
        if not is_infinite or last == self.ends[draw]:
            return
        rest = masses[last]
        while masses[last] <= self.tail and masses[last - 1] <= LAST_OUTCOME * self.tail:
            rest = masses[last]
            last -= 1
            masses[last] += rest
        mode = last - 1
        while mode > self.ends[draw] and (masses[mode - 1] >= masses[mode] or masses[mode] < 1e-9):
            mode -= 1
        baseline = last - 1 - (last - mode) // 4
        self.contrasts[last] = rest / masses[last]
        self.contrasts[baseline] = -rest / masses[baseline]
        self.top = last + 1
        self.rests[draw] = rest
        self.absorbed = max(self.absorbed, self.rests[: draw + 1].sum())

    @inlined
    def enter_loop(self) -> int:
        """Return a number that tells this pass through a loop from the run's others, and holds the position."""
        self.n_loops += 1
        return self.n_loops * len(self.taken) + self.position

    @inlined
    def begin_junction(self, site: int, loop: int) -> bool:
        """Whether to `note` this junction's variables and then call `end_junction`."""
        if self.position < self.length or self.is_sampling or not (self.watched_sites >> (site % SITES)) & 1:
            return False
        self.key[0] = self.key[1] = self.n_blocks = 0
        self.loop = loop
        self.note(site)
        return True

    @inlined
    def note(self, word: int) -> None:
        """Add a word to `key`, which is a hash of 128 bits."""
        first = advance(mix(self.key[0] ^ word), 1)
        self.key[0] = advance(first, self.key[1])
        self.key[1] = np.int64(mix(advance(self.key[1], first)))

    @_not_inlined
    def note_block(self, begin: int, end: int) -> None:
        """Note which containers share these addresses, since a change to one of them is a change to all."""
        for other in range(min(self.n_blocks, MAX_BLOCKS)):
            if begin < self.blocks[other, 1] and self.blocks[other, 0] < end:
                self.note(other)
                self.note(begin - self.blocks[other, 0])
        self.note(-1)
        if self.n_blocks < MAX_BLOCKS:
            self.blocks[self.n_blocks, 0] = begin
            self.blocks[self.n_blocks, 1] = end
        self.n_blocks += 1

    @inlined
    def end_junction(self, site: int) -> None:
        if self.n_blocks <= MAX_BLOCKS:
            call(self.junction_pointer, self, site)

    def _comparable(self) -> "Uniform":
        draw = self.position
        self.flip(1.0)  # Takes a place on the tape, whose interval it then owns.
        self.intervals[draw, 0] = 0.0
        self.intervals[draw, 1] = 1.0
        return Uniform(self, draw)

    @inlined
    def falls_below(self, draw: int, threshold: float) -> bool:
        """Compare a uniform number with `threshold`, and narrow its interval to agree."""
        low = self.intervals[draw, 0]
        high = self.intervals[draw, 1]
        # Thresholds summed from probabilities may miss 1 by rounding, which is no outcome.
        if not low < threshold < min(high, 1 - 1e-15):
            return threshold > low
        below = self.flip((threshold - low) / (high - low))
        self.intervals[draw, 1 if below else 0] = threshold
        return below

    @_not_inlined
    def node(self, kind: int, a: float, b: float) -> float:
        """Take one of the nodes that stand for a continuous distribution with the shapes `a` and `b`."""
        if self.is_new():
            self.shapes[0] = a
            self.shapes[1] = b
            if not call(self.node_pointer, self, kind):
                if kind == UNIFORM:
                    raise NotEnumerableError(_UNIFORM)
                raise NotEnumerableError(_CONTINUOUS)
        return np.int64(self.take()).view(np.float64)

    def unit(self) -> float:
        return self.node(UNIFORM, 1.0, 1.0)

    def _gaussian(self) -> float:
        return self.node(NORMAL, 0.0, 0.0)

    def _waiting_time(self) -> float:
        return self.node(GAMMA, 1.0, 0.0)

    def _standard_gamma(self, shape: float) -> float:
        return self.node(GAMMA, np.float64(shape), 0.0)

    def _standard_beta(self, a: float, b: float) -> float:
        return self.node(BETA, np.float64(a), np.float64(b))


def _refuse(*args: Any) -> NoReturn:
    raise NotEnumerableError(_ARITHMETIC)


class Uniform(NamedTuple):
    """What `rng.random()` gives under enumeration: a number known only through its comparisons."""

    tape: Tape
    draw: int

    def __lt__(self, threshold: Any) -> bool:
        return self.tape.falls_below(self.draw, float(threshold))

    def __gt__(self, threshold: Any) -> bool:
        return not self < threshold

    __le__, __ge__ = __lt__, __gt__  # type: ignore[misc]


Uniform.__array_ufunc__ = None  # type: ignore[attr-defined]
for _name in "add sub mul truediv floordiv mod pow".split():  # noqa: SIM905
    setattr(Uniform, f"__{_name}__", _refuse)
    setattr(Uniform, f"__r{_name}__", _refuse)
for _name in "float int index neg abs round array".split():  # noqa: SIM905
    setattr(Uniform, f"__{_name}__", _refuse)


def _compile_comparison(comparison: Any, is_less: bool) -> None:
    def uniform_first(a: Any, b: Any) -> bool:
        return a.tape.falls_below(a.draw, 1.0 * b) == is_less

    def uniform_second(a: Any, b: Any) -> bool:
        return b.tape.falls_below(b.draw, 1.0 * a) != is_less

    @overload(comparison, jit_options={"forceinline": True}, strict=False)
    def _(a: Any, b: Any) -> Any:
        for uniform, number, compare in (a, b, uniform_first), (b, a, uniform_second):
            if getattr(uniform, "instance_class", None) is Uniform and isinstance(number, types.Number):
                return compare
        return None


for _comparison in operator.lt, operator.le, operator.gt, operator.ge:
    _compile_comparison(_comparison, _comparison in (operator.lt, operator.le))
