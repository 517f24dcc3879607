"""Each draw, sampled and enumerated, against SciPy's distributions."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import playout as po
from playout.errors import NotEnumerableError
from playout.runtime.tape import Tape

LOADED = po.Distribution([2, 5, 7, 9], [0.1, 0.0, 0.6, 0.3])
COUNTS = {
    "integers": (lambda rng, size: rng.integers(-2, 5, size), stats.randint(-2, 5)),
    "endpoint": (lambda rng, size: rng.integers(3, size=size, endpoint=True), stats.randint(0, 4)),
    "bernoulli": (lambda rng, size: rng.bernoulli(0.3, size), stats.bernoulli(0.3)),
    "binomial": (lambda rng, size: rng.binomial(12, 0.8, size), stats.binom(12, 0.8)),
    "large binomial": (lambda rng, size: rng.binomial(5000, 0.4, size), stats.binom(5000, 0.4)),
    "poisson": (lambda rng, size: rng.poisson(5.0, size), stats.poisson(5)),
    "large poisson": (lambda rng, size: rng.poisson(900.5, size), stats.poisson(900.5)),
    "geometric": (lambda rng, size: rng.geometric(0.2, size), stats.geom(0.2)),
    "negative binomial": (lambda rng, size: rng.negative_binomial(0.6, 0.1, size), stats.nbinom(0.6, 0.1)),
}


def listed(call):
    tape, chances = Tape(), Counter()
    while True:
        outcome = call(tape)
        chances[outcome] += tape.probability()
        if not tape.advance():
            return chances


def fits(samples, chances):
    """A chi-squared test, with rare outcomes pooled."""
    counts, n = Counter(samples), len(samples)
    assert set(counts) <= set(chances)
    common = [outcome for outcome, chance in chances.items() if chance * n >= 10]
    seen, expected = [counts[outcome] for outcome in common], [chances[outcome] * n for outcome in common]
    if len(common) < len(chances):
        seen, expected = [*seen, n - sum(seen)], [*expected, n - sum(expected)]
    return stats.chisquare(seen, expected).pvalue > 1e-4


@pytest.mark.parametrize("name", COUNTS)
def test_counts_are_listed_and_sampled_as_scipy_has_them(name):
    draw, truth = COUNTS[name]
    chances = listed(lambda rng: draw(rng, None))
    *body, last = sorted(chances)
    assert [chances[k] for k in body] == pytest.approx(truth.pmf(np.array(body, int)), rel=1e-9, abs=1e-270)
    assert chances[last] == pytest.approx(truth.sf(last - 1), rel=1e-6, abs=1e-270)
    assert truth.sf(last) <= 1e-12
    assert fits(draw(po.Random(1), 40_000).tolist(), chances)


def test_a_count_is_listed_afresh_when_it_or_an_earlier_draw_changes():
    def draws(rng):
        n = rng.binomial(2, 0.5)
        return n, rng.integers(2) if n == 1 else rng.binomial(3, 0.2), rng.binomial(max(n, 1), 0.3)

    first, second, pmf = stats.binom(2, 0.5), stats.binom(3, 0.2), stats.binom.pmf
    assert listed(draws) == pytest.approx(
        {
            (n, j, k): first.pmf(n) * (0.5 if n == 1 else second.pmf(j)) * pmf(k, max(n, 1), 0.3)
            for n in range(3)
            for j in range(2 if n == 1 else 4)
            for k in range(max(n, 1) + 1)
        }
    )


@pytest.mark.parametrize(
    ("call", "truth"),
    [
        (lambda rng: rng.draw(LOADED), {2: 0.1, 7: 0.6, 9: 0.3}),
        (lambda rng: rng.choice("abc", p=[0.5, 0, 0.5]), {"a": 0.5, "c": 0.5}),
        (lambda rng: tuple(rng.permutation(3)), dict.fromkeys(itertools.permutations(range(3)), 1 / 6)),
        (
            lambda rng: tuple(rng.multinomial(2, [0.25, 0, 0.75])),
            {(2, 0, 0): 1 / 16, (1, 0, 1): 6 / 16, (0, 0, 2): 9 / 16},
        ),
        (lambda rng: tuple(rng.choice(2, 2, False, [0.2, 0.8])), {(0, 1): 0.2, (1, 0): 0.8}),
        (lambda rng: (lambda u: (u < 0.2, 0.7 <= u))(rng.random()), {(1, 0): 0.2, (0, 0): 0.5, (0, 1): 0.3}),  # noqa: SIM300
    ],
)
def test_compound_draws_match_hand_worked_chances(call, truth):
    assert listed(call) == pytest.approx(truth)
    rng = po.Random(2)
    assert fits([call(rng) for _ in range(3000)], truth)


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng, size: rng.uniform(2, 5, size), stats.uniform(2, 3)),
        (lambda rng, size: rng.normal(1, 3, size), stats.norm(1, 3)),
        (lambda rng, size: rng.exponential(4, size), stats.expon(0, 4)),
    ],
)
def test_continuous_draws_are_sampled_but_not_listed(draw, truth):
    assert stats.kstest(draw(po.Random(3), 20_000), truth.cdf).pvalue > 1e-4
    with pytest.raises(NotEnumerableError, match="continuous"):
        draw(Tape(), None)


def test_the_memo_changes_no_draw():
    warm, cold = po.Random(4), po.Random(4)
    for mean in [5.0, 5.5, 0.0, 60.0] * 1500:
        cold.memo[:] = 0
        assert warm.poisson(mean) == cold.poisson(mean)


def test_streams_and_episodes_are_unrelated():
    rng, firsts = po.Random(0), []
    for seed, stream, episode in itertools.product(range(20), range(3), range(50)):
        rng.restart(seed, stream, episode)
        firsts.append(rng.random())
    assert len(set(firsts)) == len(firsts)
    assert stats.kstest(firsts, "uniform").pvalue > 1e-4
    assert abs(np.corrcoef(firsts[1:], firsts[:-1])[0, 1]) < 4 / math.sqrt(len(firsts))


@pytest.mark.parametrize(
    "frozen", [stats.poisson(7), stats.binom(9, 0.2), stats.skellam(2, 3), stats.geom(0.1, loc=4)]
)
def test_a_scipy_distribution_keeps_its_mean(frozen):
    distribution = po.Distribution(frozen)
    assert distribution.probabilities @ distribution.values == pytest.approx(frozen.mean(), abs=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: rng.choice(2, p=[0.5, 0.4]), "sum to 1"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), "each item"),
        (lambda rng: rng.bernoulli(1.2), "between 0 and 1"),
        (lambda rng: rng.poisson(math.nan), "mean"),
        (lambda rng: rng.integers(3, 3), "low < high"),
        (lambda rng: rng.binomial(2.5, 0.5), "whole number"),
        (lambda rng: po.Distribution([1, 2], [0.5, 0.6]), "sum to 1"),
        (lambda rng: po.Distribution(stats.norm()), "discrete"),
    ],
)
def test_bad_parameters_are_named(call, message):
    with pytest.raises(po.PlayoutError, match=message):
        call(po.Random(0))


def test_numpys_small_numbers_are_parameters_like_any_other():
    low, high = np.int8(-100), np.int8(127)
    small, plain = po.Random(0), po.Random(0)
    for _ in range(20):
        assert small.integers(low, high, endpoint=True) == plain.integers(-100, 128)
        assert small.uniform(low, high) == plain.uniform(-100, 127)
        assert small.normal(low, np.float32(0.5)) == plain.normal(-100, 0.5)
