"""The zoo's problems and options that the exact solvers' reference values leave out."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import playout as po


def test_blackjack_with_a_bonus_has_gymnasiums_optimum():
    rules = {"sab": False, "natural": True}
    theirs = po.solve(po.problem("Blackjack-v1", **rules))
    assert po.solve(po.zoo.Blackjack(**rules)).value == approx(theirs.value, abs=2e-6)


def test_the_long_random_walk():
    values = po.predict("random-walk-19", "random").values
    assert [values[place] for place in range(1, 20)] == approx(np.arange(-9, 10) / 10, abs=1.1e-6)


def test_gusts_vary_the_wind_only_where_it_blows():
    model, rng = po.zoo.WindyGridworld(gusty=True), po.Random(0)
    left = model.actions[3]
    for column, rows in (2, {4}), (4, {2, 3, 4}), (7, {1, 2, 3}):
        cell = model.start(rng)._replace(row=4, column=column)
        assert {model.step(cell, left, rng)[0].row for _ in range(50)} == rows


def test_going_left_in_example_6_7_loses_a_tenth():
    score = po.evaluate("maximization-bias", {0: 1, 1: 7}, episodes=100_000, seed=0, confidence=0.999)
    assert -0.12 < score.low < -0.1 < score.high < -0.08


def test_the_lost_sales_caps_do_not_bind():
    loose = po.zoo.LostSales(max_order=15, max_position=40)
    assert po.solve(loose).value == approx(po.solve("lost-sales").value, abs=2e-6)
    with pytest.raises(po.PlayoutError, match="lead_time"):
        po.zoo.LostSales(lead_time=0)


def test_the_example_is_zipkins_instance():
    example = Path(__file__).parents[2] / "examples" / "lost_sales.py"
    assert po.solve(example).value == approx(-6.835942, abs=1.5e-6)
