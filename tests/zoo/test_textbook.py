"""The zoo against published values: Sutton and Barto's examples, and Zipkin's lost-sales instances."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import playout as po
from playout.zoo.lost_sales import position

EXAMPLE = Path(__file__).parents[2] / "examples" / "lost_sales.py"


def test_figure_3_5():
    values = po.solve("jump-gridworld").values
    top = [21.97748529, 24.41942810, 21.97748529, 19.41942810, 17.47748529]
    assert [values[0, column] for column in range(5)] == approx(top, abs=1.1e-6)


def test_example_4_1():
    values = po.predict("gridworld", "random").values
    found = [values[divmod(place, 4)] for place in range(1, 8)]
    assert found == approx([-14, -20, -22, -14, -18, -20, -20], abs=1.1e-6)


def test_car_rental():
    values = po.solve("car-rental").values
    assert [values[n, n] for n in (0, 10, 20)] == approx(
        [421.41406340, 574.94832399, 636.98960680], abs=1.1e-6
    )


def test_gambler_and_its_ties():
    best = po.solve("gambler", tolerance=1e-10)
    assert [best.values[capital] for capital in (25, 50, 75)] == approx([0.16, 0.4, 0.64], abs=1e-9)
    for capital, ties in (51, {1, 49}), (64, {11, 14, 36}):
        stakes = range(1, 101 - capital)
        assert {stake for stake in stakes if best.q[capital, stake] > best.values[capital] - 1e-9} == ties


def stick_on_20(hand):
    return 1 if hand.total < 20 else 0


@pytest.mark.parametrize(
    ("sab", "rule", "best"), [(True, -0.35011115, -0.04311311), (False, -0.35355402, -0.04655598)]
)
def test_blackjack(sab, rule, best):
    problem = po.zoo.Blackjack(sab=sab)
    prediction = po.predict(problem, stick_on_20)
    assert prediction.value == approx(rule, abs=1.1e-6)
    assert prediction.values[13, 2, 1] == approx(-0.27720419, abs=1.1e-6)
    assert po.solve(problem).value == approx(best, abs=1.1e-6)


def test_blackjack_with_a_bonus_has_gymnasiums_optimum():
    rules = {"sab": False, "natural": True}
    assert po.solve(po.zoo.Blackjack(**rules)).value == approx(
        po.solve(po.problem("Blackjack-v1", **rules)).value, abs=2e-6
    )


@pytest.mark.parametrize(
    ("name", "values"), [("random-walk", np.arange(1, 6) / 6), ("random-walk-19", np.arange(-9, 10) / 10)]
)
def test_random_walks(name, values):
    found = po.predict(name, "random").values
    assert [found[place + 1] for place in range(len(values))] == approx(values, abs=1.1e-6)


def test_shortest_paths():
    assert po.solve("windy-gridworld").value == approx(-15)
    assert po.solve("cliff-walking").value == approx(-13)


def test_going_left_in_example_6_7_loses_a_tenth():
    score = po.evaluate("maximization-bias", {0: 1, 1: 7}, episodes=100_000, seed=0, confidence=0.999)
    assert -0.12 < score.low < -0.1 < score.high < -0.08


ZIPKIN = {  # By penalty and lead time: the least cost, the best base-stock level, and its cost.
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
    least, level, cost = ZIPKIN[penalty, lead_time]
    assert po.solve(po.zoo.LostSales(float(penalty), lead_time)).value == approx(-least, abs=1.5e-6)
    uncapped = po.zoo.LostSales(float(penalty), lead_time, max_order=level)
    score = po.evaluate(uncapped, lambda stock: level - position(stock), exact=True)
    assert score.mean == approx(-cost, abs=6e-5)


def test_the_example_is_zipkins_instance():
    assert po.solve(EXAMPLE).value == approx(-6.835942, abs=1.5e-6)
