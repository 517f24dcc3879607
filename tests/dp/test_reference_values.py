"""Published figures, and figures from solvers outside this project. "Book" is Sutton and Barto, 2nd edition."""

import gymnasium
import numpy as np
import pytest

import playout as po
from playout.dp.evaluation import evaluate_exactly, predict_exactly
from playout.dp.solvers.options import METHODS


def assert_value(result, reference, decimals=8):
    assert result.error_bound <= 1e-6
    assert abs(result.value - reference) <= result.error_bound + 0.5 * 10.0**-decimals


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "objective", "reference"),
    [
        ("FrozenLake-v1", {"discount": 0.99}, 0.54202593),
        ("FrozenLake-v1", {}, 0.82352941),
        ("FrozenLake-v1", {"horizon": 100}, 0.74419029),
        ("FrozenLake8x8-v1", {"discount": 0.99}, 0.41464036),
        ("FrozenLake8x8-v1", {}, 1.0),
        ("FrozenLake8x8-v1", {"horizon": 200}, 0.91322015),
        ("Taxi-v4", {"discount": 0.99}, 6.32746431),
        ("Taxi-v4", {}, 7.93),
        ("Taxi-v4", {"horizon": 200}, 7.93),
        ("CliffWalking-v1", {"discount": 0.99}, -12.24789770),
        ("CliffWalking-v1", {}, -13),
        ("Blackjack-v1", {}, -0.04311311),
    ],
    ids=str,
)
def test_gymnasium(name, objective, reference, method):
    problem = po.problem(name, **objective)
    best = po.solve(problem, method)
    assert_value(best, reference)
    assert predict_exactly(problem, best.policy).value == pytest.approx(reference, abs=2e-6)


def test_icu_sepsis():
    import icu_sepsis  # noqa: F401  It registers the environment.

    environment = gymnasium.make("Sepsis/ICU-Sepsis-v2").unwrapped
    arrays = environment.dynamics
    table = po.Table(arrays["tx_mat"], arrays["r_mat"], start=arrays["d_0"])
    assert_value(po.solve(table), 0.87514170)
    assert_value(predict_exactly(table, "random"), 0.78007090)
    assert_value(predict_exactly(table, environment.expert_policy), 0.78184489)


ZIPKIN = {  # (penalty, lead time): the least cost; the best base-stock level and its cost.
    (4, 1): (4.040711, 12, 4.1628),
    (4, 2): (4.395295, 16, 4.6386),
    (4, 3): (4.598719, 20, 4.9750),
    (4, 4): (4.728526, 25, 5.1978),
    (9, 1): (5.438219, 13, 5.5475),
    (9, 2): (6.093642, 19, 6.3163),
    (9, 3): (6.531371, 23, 6.8640),
    (9, 4): (6.835942, 28, 7.2709),
}


@pytest.mark.parametrize(("penalty", "lead_time"), ZIPKIN)
def test_lost_sales(penalty, lead_time):
    optimum, level, base_stock = ZIPKIN[penalty, lead_time]
    assert_value(po.solve(po.zoo.LostSales(float(penalty), lead_time)), -optimum, decimals=6)

    def order_up_to(stock):
        return level - sum((stock.on_hand,) + stock.pipeline)

    uncapped = po.zoo.LostSales(float(penalty), lead_time, max_order=level, max_position=10**9)
    assert evaluate_exactly(uncapped, order_up_to).mean == pytest.approx(-base_stock, abs=5.1e-5)


def test_book_gridworlds():
    values = po.solve("jump-gridworld").values
    top = [21.97748529, 24.41942810, 21.97748529, 19.41942810, 17.47748529]
    assert [values[0, column] for column in range(5)] == pytest.approx(top, abs=1e-8)
    values = predict_exactly("gridworld", "random").values
    assert [values[divmod(cell, 4)] for cell in range(1, 8)] == pytest.approx(
        [-14, -20, -22, -14, -18, -20, -20]
    )
    assert_value(po.solve("windy-gridworld"), -15)
    assert_value(po.solve("cliff-walking"), -13)


@pytest.mark.parametrize("method", METHODS)
def test_book_car_rental(method):
    values = po.solve("car-rental", method).values
    reference = [421.41406340, 574.94832399, 636.98960680]
    assert [values[cars, cars] for cars in (0, 10, 20)] == pytest.approx(reference, abs=1e-6)


def test_book_gambler():
    best = po.solve("gambler")
    assert [best.values[capital] for capital in (25, 50, 75)] == pytest.approx([0.16, 0.40, 0.64])
    for capital, tied in (51, {1, 49}), (64, {11, 14, 36}):
        assert {
            stake for stake in range(1, 51) if best.q[capital, stake] > best.values[capital] - 1e-9
        } == tied
        assert best.policy(capital) in tied


def stick_on_20(hand):
    return 0 if hand.total >= 20 else 1


@pytest.mark.parametrize(
    ("sab", "sticking", "optimal"), [(True, -0.35011115, -0.04311311), (False, -0.35355402, -0.04655598)]
)
def test_book_blackjack(sab, sticking, optimal):
    game = po.zoo.Blackjack(sab=sab)
    prediction = predict_exactly(game, stick_on_20)
    assert_value(prediction, sticking)
    assert_value(po.solve(game), optimal)
    assert prediction.values[13, 2, 1] == pytest.approx(-0.27720419, abs=1e-8)


def test_book_random_walk():
    values = predict_exactly("random-walk", "random").values
    assert [values[place] for place in range(1, 6)] == pytest.approx(np.arange(1, 6) / 6)
