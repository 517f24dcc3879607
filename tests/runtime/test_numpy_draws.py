"""`rng` against `numpy.random.Generator`, and compiled draws against interpreted ones."""

import math

import numpy as np
import pytest
from scipy import stats

import playout as po
from playout.errors import NotEnumerableError
from playout.runtime.tape import Tape

MATRIX = np.arange(6).reshape(2, 3)
SOFTMAX = np.float32([0.1, 0.2, 0.3, 0.40001])
CONTINUOUS = """
    standard_normal() ; standard_normal(2, dtype=np.float32) ; standard_exponential() ; lognormal(1, 0.5)
    gamma(2, 3) ; gamma([0.2, 40]) ; standard_gamma(0.7) ; chisquare(3) ; standard_t(2.5) ; standard_cauchy()
    beta(2, 3) ; beta(0.3, 0.4) ; power(3) ; triangular(1, 2, 6) ; triangular(0, [0, 4], 4) ; weibull(1.5)
    pareto(3) ; rayleigh(2) ; gumbel() ; gumbel(1, 2, size=2) ; logistic(1, 2) ; laplace(1, 2) ; wald(2, 3)
    dirichlet([1, 0.3, 4]) ; dirichlet((2.0, 5.0), size=2) ; random(2, dtype="float32") ; normal([[0], [5]], [1, 2])
    multivariate_normal([1, 2], [[4, -1], [-1, 1]]) @ np.array([1.0, 3.0])
    multivariate_normal(np.zeros(2), np.ones((2, 2)), size=2)
"""
DISCRETE = """
    integers(0, 5, 3, np.int8) ; integers(2, size=3, dtype=bool) ; integers([1, 2], [3, 9], endpoint=True)
    integers(0, [3, 9], (2, 2)) ; hypergeometric(5, 7, 9) ; hypergeometric([3, 4000], 5000, 600)
    multivariate_hypergeometric([3, 0, 4, 2], 5) ; multinomial(5, [0.2, 0.3, 0.5], size=2)
    multinomial([1, 9], [0.2, 0.8]) ; choice(MATRIX) ; choice(MATRIX, axis=1) ; choice(MATRIX, 4, axis=-1)
    choice(5, 2, replace=False, shuffle=False) ; choice(4, p=SOFTMAX) ; choice(range(2, 20, 3), (2, 2))
    choice([4, 5, 6], 2, False, [0.7, 0.2, 0.1]) ; permutation(MATRIX, axis=1) ; binomial([3, 9], 0.5)
"""


def calls(text):
    return [f"rng.{call.strip()}" for line in text.strip().splitlines() for call in line.split(";")]


def function(call):
    return eval(f"lambda rng: {call}")


@pytest.mark.parametrize("call", calls(CONTINUOUS + DISCRETE.lstrip("\n")) + ["rng.integers(2**63)"])
def test_a_draw_has_numpys_shape_dtype_and_distribution(call):
    draw = function(call)
    ours, numpys = (
        np.array([draw(rng) for _ in range(1500)]) for rng in (po.Random(0), np.random.default_rng(0))
    )
    assert (ours.shape, ours.dtype) == (numpys.shape, numpys.dtype)
    columns = (sample.reshape(1500, -1).astype(float) for sample in (ours, numpys))
    assert stats.ks_2samp(*columns, method="asymp").pvalue.min() > 1e-4


@pytest.mark.parametrize("call", calls(CONTINUOUS))
def test_a_continuous_draw_is_not_listed(call):
    with pytest.raises(NotEnumerableError, match="continuous"):
        function(call)(Tape())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [CONTINUOUS, DISCRETE], ids=["continuous", "discrete"])
def test_compiled_draws_are_the_interpreters(text):
    lines = "".join(
        f"    total += np.sum(np.asarray({call}) * 1.0) * {i + 1}\n" for i, call in enumerate(calls(text))
    )
    scope = {"np": np, "MATRIX": MATRIX, "SOFTMAX": SOFTMAX, "__name__": __name__}
    lines = lines.replace("np.asarray(", "(").replace("np.sum(", "np.sum(np.zeros(1) + ")
    exec(f"def step(self, state, action, rng):\n    total = 0.0\n{lines}    return 0, total, True", scope)
    members = {"actions": [0], "start": lambda self, rng: 0, "step": scope["step"]}
    model = type("Draws", (po.Model,), members)()
    task = po.prepare(model)
    assert task.route == "compiled"
    sim, rng = task.simulator(), po.Random(5)
    sim.rng.position = rng.position
    for _ in range(50):
        assert sim.step(0)[0] == pytest.approx(model.step(0, 0, rng)[1], rel=1e-6)
        assert sim.rng.position == rng.position


@pytest.mark.filterwarnings("error")
def test_parameters_may_be_lists_and_have_the_names_of_draws():
    class Named(po.Model):
        actions = (0,)

        def __init__(self):
            self.beta, self.gamma = 3.0, [1.0, 2.0]
            self.cov = [[1.0, 0.5], [0.5, 1.0]]

        def power(self):
            return 4

        def start(self, rng):
            return 0

        def step(self, state, action, rng):
            board = np.arange(6).reshape(2, 3)
            rng.shuffle(board, axis=1)
            total = (
                rng.beta(1, self.beta) + rng.gamma(self.gamma).sum() + rng.power(self.power()) + board[1, 0]
            )
            total += rng.multivariate_normal(self.gamma, self.cov)[1] + rng.dirichlet(self.gamma)[0]
            return 0, total, True

    score = po.evaluate(Named(), "random", episodes=20_000, seed=0)
    assert score.mean == pytest.approx(1 / 4 + 3 + 4 / 5 + 4 + 2 + 1 / 3, abs=0.07)


def test_exact_methods_list_draws_without_replacement():
    class Inspection(po.Model):
        actions = (0,)

        def start(self, rng):
            return 0

        def step(self, state, action, rng):
            faulty = rng.hypergeometric(4, 16, 5)
            return 0, faulty**2 + (rng.multivariate_hypergeometric([2, 3, 5], 4)[0] == 2), True

    truth = stats.hypergeom(20, 4, 5).moment(2) + stats.hypergeom(10, 2, 4).pmf(2)
    assert po.solve(Inspection()).value == pytest.approx(truth)


def test_tiny_shapes_and_overflow_give_what_numpy_gives():
    rng = po.Random(0)
    assert rng.beta(1e-5, 3e-5, size=4000).mean() == pytest.approx(0.25, abs=0.03)
    assert rng.dirichlet([1e-5, 0, 1e-5], size=100).sum(axis=1) == pytest.approx(1)
    assert (rng.gamma(0), rng.weibull(0), rng.lognormal(1000)) == (0, 0, math.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gamma(-1)", "positive"),
        ("gamma(math.inf)", "finite"),
        ("beta(1, math.nan)", "positive"),
        ("gumbel(0, -1)", "scale >= 0"),
        ("triangular(0, 3, 2)", "mode <= right"),
        ("hypergeometric(2, 2, 5)", "no larger"),
        ("dirichlet([0, 0])", "not all 0"),
        ("multivariate_normal([0, 0], [[1, 2], [2, 1]])", "semidefinite"),
        ("multivariate_normal([0, 0], [[1, 0.5], [0, 1]])", "symmetric"),
        ("multivariate_normal([0, 0], [[1]])", "n by n"),
        ("integers(300, size=2, dtype=np.int8)", "fit"),
        ("integers(-1, 2**63)", "at most"),
        ("random(2, dtype=int)", "float64"),
        ("choice(2, p=[1.5, -0.5])", "between 0 and 1"),
        ("choice(2, p=[math.nan, 1])", "between 0 and 1"),
        ("shuffle([[1, 2]], axis=1)", "only for an array"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(po.ModelError, match=message):
        function(f"rng.{call}")(po.Random(0))


@pytest.mark.parametrize(
    ("name", "advice"), [("randint", "integers"), ("poison", "poisson"), ("zipf", "draw")]
)
def test_an_unknown_draw_names_the_nearest(name, advice):
    with pytest.raises(AttributeError, match=rf"rng has no {name}\. .*rng\.{advice}"):
        getattr(po.Random(0), name)
