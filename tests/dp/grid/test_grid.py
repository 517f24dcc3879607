import json
import math
import pickle
import re
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import playout as po
from playout.cli.solve import command
from playout.dp.grid.nodes import rule
from playout.runtime.tape import BETA, GAMMA, NORMAL, UNIFORM
from tests.dp.grid.models import (
    Economy,
    Growth,
    HouseSale,
    JobSearch,
    Newsvendor,
    Option,
    Regulator,
    Reservoir,
    cases,
)


def solved(name, count=41):
    model, options = cases(count)[name]
    return model, po.solve(model, **options)


@pytest.mark.parametrize("name", cases(41))
def test_the_value_is_near_the_closed_form_and_within_the_grid_error(name):
    model, solution = solved(name)
    error = abs(solution.value - model.optimum())
    assert error <= solution.grid_error <= 0.06 * abs(model.optimum())


@pytest.mark.parametrize("name", ["option", "job search", "house sale", "growth", "replacement", "reservoir"])
def test_the_policy_earns_the_optimum_in_the_true_model(name):
    model, solution = solved(name)
    score = po.evaluate(model, solution.policy, episodes=4000, seed=0)
    assert abs(score.mean - model.optimum()) < score.high - score.low


@pytest.mark.parametrize("count", [1, 2, 7, 41])
def test_nodes_have_the_moments_of_their_distribution(count):
    for kind, a, b, truth in [
        (NORMAL, 0.0, 0.0, stats.norm()),
        (UNIFORM, 1.0, 1.0, stats.uniform()),
        (BETA, 0.5, 0.5, stats.beta(0.5, 0.5)),
        (BETA, 3000.0, 2.0, stats.beta(3000, 2)),
        (GAMMA, 1.0, 0.0, stats.expon()),
        (GAMMA, 400.0, 0.0, stats.gamma(400)),
    ]:
        nodes, weights = rule(kind, a, b, count)
        assert len(nodes) == count and weights.sum() == pytest.approx(1)
        assert weights @ nodes == pytest.approx(truth.mean())
        assert count < 7 or weights @ (nodes - truth.mean()) ** 2 == pytest.approx(truth.var(), rel=1e-3)


class Creep(po.Model):
    actions = (0,)
    discount = 0.5

    def start(self, rng):
        return 0.0

    def step(self, x, action, rng):
        return x + 0.25, x, False


def test_a_next_state_is_shared_by_linear_weights_and_stops_at_the_edge():
    table = po.tabulate(Creep(), points=[0, 1, 3])
    moves = np.array([[0.75, 0.25, 0], [0, 0.875, 0.125], [0, 0, 1]])
    values = po.solve(table).values
    assert [values[x] for x in (0.0, 1.0, 3.0)] == pytest.approx(
        np.linalg.solve(np.eye(3) - moves / 2, [0, 1, 3])
    )


def test_answers_are_given_between_the_points_and_beyond_them():
    model, solution = solved("job search")
    wage = model.reservation_wage()
    assert (solution.policy(wage - 0.002), solution.policy(wage + 0.002)) == ("wait", "accept")
    assert (solution.policy(-1.0), solution.policy(7.0)) == ("wait", "accept")
    assert solution.values[0.9123] == pytest.approx(0.9123 / 0.05)
    assert solution.q[0.1234, "accept"] == pytest.approx(0.1234 / 0.05)
    assert "for the grid's table" in repr(solution)
    assert json.loads(json.dumps(solution.to_dict()))["grid_error"] == solution.grid_error


def test_the_policy_follows_the_step_and_the_true_mask():
    policy = po.solve(HouseSale(), points=np.linspace(0, 1, 21)).policy
    assert [policy(0.61, step) for step in range(6)] == ["wait"] * 4 + ["sell"] * 2
    with pytest.raises(po.PlayoutError, match="steps 0 to 5"):
        policy(0.61, 6)
    policy = po.solve(Reservoir(), points=np.linspace(0, 2, 11)).policy
    assert policy(0.77, 1) == 0.75


def test_a_policy_is_saved_pickled_compared_and_plotted(tmp_path):
    model, solution = solved("growth", 15)
    solution.policy.save(path := tmp_path / "growth.safetensors")
    states = [Economy(*pair) for pair in np.random.default_rng(0).uniform((0, -1), (1, 1), (50, 2))]
    copied = pickle.loads(pickle.dumps(solution))
    for policy in po.load(path), po.load(path, model), copied.policy:
        assert [*map(policy, states)] == [*map(solution.policy, states)]
    assert copied.grid_error == solution.grid_error
    comparison = po.compare(model, {"grid": path, "random": "random"}, episodes=200, seed=0)
    assert comparison.rows[0].label == "grid"
    assert po.plot(solution).axes and po.plot(po.load(path)).axes


def test_a_policy_acts_in_a_discrete_state_that_the_nodes_miss():
    class Offers(JobSearch):
        def start(self, rng):
            return rng.integers(1)

        def step(self, wage, action, rng):
            return round(rng.normal(50, 10)), 1.0 * wage * (action == "accept"), action == "accept"

    policy = po.solve(Offers(), nodes=5).policy
    assert (policy(33), policy(91)) == ("wait", "accept")


@dataclass
class Hoard(po.Model):
    """It pays to build up to 10. A policy on a shorter grid stays just inside it."""

    actions = (0.0, 0.1)
    discount = 0.99

    def start(self, rng):
        return 0.0

    def step(self, stock, added, rng):
        return min(stock + added, 10.0), stock - added, False


@pytest.mark.parametrize(
    ("model", "points", "field"),
    [
        (Option(), np.linspace(20, 42, 111), "state"),
        (Hoard(), np.linspace(0, 5, 51), "state"),
        (Growth(), {"capital": np.geomspace(0.17, 1, 21), "productivity": np.linspace(-1, 1, 21)}, "capital"),
    ],
)
def test_an_edge_that_spoils_the_answer_is_an_error(model, points, field):
    with pytest.raises(po.PlayoutError, match=f"edge of the grid for {field} spoils"):
        po.solve(model, points=points)


def test_outside_is_the_share_of_steps_beyond_the_grid():
    solution = po.solve(Option(), points=np.linspace(20, 55, 141))
    prices = po.record(Option(), solution.policy, steps=50_000, seed=0)["state"]
    assert solution.outside == pytest.approx((prices > 55).mean(), rel=0.5)
    assert po.solve("gamble").outside is None


@pytest.mark.parametrize("model", [Option(), Regulator(), Growth(), JobSearch(), Newsvendor()])
def test_the_refusal_shows_options_that_work(model):
    with pytest.raises(po.NotEnumerableError) as refusal:
        po.solve(model)
    options = eval(f"dict({re.search(r'points=.*|nodes=[0-9]+', str(refusal.value))[0]})", {"np": np})
    assert po.solve(model, **options).value == pytest.approx(model.optimum(), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": [0, 1]}, "must name its fields"),
        ({"points": {"cash": [0, 1]}}, "no field of the state. The fields are capital, productivity"),
        ({"points": {"capital": [1, 0]}}, "must rise"),
        ({"points": {"capital": 5}}, "two or more finite"),
        ({"points": {"capital": [0, math.nan]}}, "two or more finite"),
        ({"points": {"capital": [0.1, 1]}}, 'without points.\n.*\n.*"productivity"'),
        ({"nodes": 5}, "without points"),
        (cases(9)["growth"][1] | {"nodes": 0}, "nodes"),
        (cases(9)["growth"][1] | {"max_states": 80}, "81 states"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.solve(Growth(), **options)


def test_a_discrete_field_on_the_wrong_points_is_pointed_out():
    class Quarters(Creep):
        def step(self, x, action, rng):
            return (x + 0.25) % 1, x, False

    assert "If it is discrete" in repr(po.solve(Quarters(), points=[0, 0.3, 0.6, 0.9]))
    assert "If it is discrete" not in repr(po.solve(Quarters(), points=np.linspace(0, 1, 5)))


@pytest.mark.parametrize("count", [21, 50, 101])
def test_the_grid_error_covers_a_value_that_jumps(count):
    @dataclass
    class Race(Creep):
        speed: float

        def step(self, x, action, rng):
            return x + self.speed, 1.0 * (x + self.speed >= 1), x + self.speed >= 1

    for speed in 0.169, 0.197, 0.203:
        solution = po.solve(Race(speed), points=np.linspace(0, 1, count))
        assert abs(solution.value - 0.5 ** (math.ceil(1 / speed) - 1)) <= solution.grid_error


def test_points_that_no_episode_reaches_may_be_impossible():
    class Root(Creep):
        def step(self, x, action, rng):
            return rng.uniform(), math.sqrt(x), False

    assert po.solve(Root(), points=np.linspace(-1, 1, 201)).value == pytest.approx(2 / 3, abs=1e-3)


def test_a_random_that_is_only_compared_stays_exact_beside_one_that_is_a_number():
    class Mixed(Creep):
        def step(self, x, action, rng):
            rare, size = rng.random(), rng.random()
            return x, 2 * size if rare < 0.013 else 0.0, True

    assert po.solve(Mixed(), nodes=3).value == pytest.approx(0.013)


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
def test_an_interpreted_model_gives_the_same_answer():
    class Slow(JobSearch):
        def step(self, wage, action, rng):
            json.dumps(wage)
            if action == "accept":
                return wage, wage / (1 - self.discount), True
            return rng.random(), self.benefit, False

    options = {"points": np.linspace(0, 1, 11), "nodes": 5}
    assert po.prepare(Slow()).is_python
    assert po.solve(Slow(), **options).value == pytest.approx(po.solve(JobSearch(), **options).value)


def test_the_command_line_takes_even_and_geometric_points():
    from tests.dp.grid import models

    problem = f"{models.__file__}:Growth"
    points = ["--points", "capital=0.02:0.8:15:geometric", "--points", "productivity=-0.6:0.6:15"]
    output = CliRunner().invoke(command, [problem, *points, "--json"], catch_exceptions=False).stdout
    assert json.loads(output)["value"] == pytest.approx(solved("growth", 15)[1].value)
    for bad in "capital=1:2", "capital=0:1:5:geometric", "capital=0:1:5:odd":
        assert isinstance(CliRunner().invoke(command, [problem, "--points", bad]).exception, po.PlayoutError)
