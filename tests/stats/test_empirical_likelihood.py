import numpy as np
import pytest
from scipy import optimize

from playout.stats.empirical_likelihood import EmpiricalLikelihood


@pytest.mark.parametrize("heaviest", [4.0, 30.0])
@pytest.mark.parametrize("seed", range(4))
def test_the_bound_solves_the_primal_problem(seed, heaviest):
    rng = np.random.default_rng(seed)
    w = rng.uniform(0, 1.5 + seed / 3, 12)
    x = w * rng.random(12)
    support = np.r_[w, 0, heaviest]
    fixed = [{"type": "eq", "fun": lambda q: [q.sum() - 1, q @ support - 1]}]
    options = {"bounds": [(1e-9, 1)] * 14, "method": "SLSQP", "options": {"ftol": 1e-12, "maxiter": 500}}
    best = optimize.minimize(
        lambda q: -np.log(q[:12]).sum(), np.full(14, 1 / 14), constraints=fixed, **options
    )
    likely = {"type": "ineq", "fun": lambda q: np.log(q[:12]).sum() + best.fun + 2}
    least = optimize.minimize(lambda q: q[:12] @ x, best.x, constraints=[*fixed, likely], **options)
    assert EmpiricalLikelihood(w, heaviest).lower(x, 2.0) == pytest.approx(least.fun, abs=1e-5)


def test_weights_that_are_all_but_zero_count_as_zero():
    w, x = np.r_[300.0, np.zeros(299)], np.r_[300.0, np.arange(299) % 5 == 0]
    expected = EmpiricalLikelihood(w).lower(x, 2.0)
    assert expected > 0.2 and EmpiricalLikelihood(w + 1e-12).lower(x + 1e-12, 2.0) == pytest.approx(expected)
