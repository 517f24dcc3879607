"""Rewards that lie beyond the usual cut, and states with nothing beyond them."""

from dataclasses import dataclass

import pytest

import playout as po
from tests.mcts.problems import bandit


@dataclass
class Orchard(po.Model):
    """Graze for 1 a step, or plant: nothing for `wait` steps, then `crop` for `seasons`, and the land is free again."""

    wait: int
    crop: float
    seasons: int = 1
    noise: float = 0.0

    actions = ("graze", "plant")
    average = True

    def start(self, rng):
        return 0

    def allowed(self, age, action):
        return age == 0 or action == "plant"

    def step(self, age, action, rng):
        luck = self.noise * rng.normal()
        if action == "graze":
            return 0, 1.0 + luck, False
        return (age + 1) % (self.wait + self.seasons), self.crop * (age >= self.wait) + luck, False


@pytest.mark.parametrize(
    "model",
    [
        Orchard(10, 30.0),
        Orchard(45, 120.0),
        Orchard(45, 20.0),
        Orchard(150, 400.0),
        Orchard(40, 150.0, noise=0.3),
        Orchard(40, 5.0, 40),
    ],
    ids=str,
)
def test_under_average_a_far_payoff_is_weighed_rightly(model):
    planting = model.crop * model.seasons / (model.wait + model.seasons)
    assert po.MCTS(model, 2_000, seed=0)(0) == ("plant" if planting > 1 else "graze")


def test_under_average_it_says_when_an_effect_outlasts_the_cut():
    class Drift(po.Model):
        actions, average = (0, 1), True

        def start(self, rng):
            return 0

        def step(self, level, push, rng):
            return level + push, level + rng.normal(), False

    assert po.MCTS(Drift(), 100, seed=0).search(0).truncated > 0.9
    assert po.MCTS(bandit(0.0, 1.0, average=True), 100, seed=0).search(0).truncated == 0


@dataclass
class Rent(po.Model):
    growth: float

    actions = ("collect",)
    discount = 0.9

    def start(self, rng):
        return 1.0

    def step(self, rent, action, rng):
        return rent * self.growth, rent, False


@pytest.mark.parametrize("growth", [1.0, 1.05, 1.1])
def test_rewards_that_grow_are_followed_until_they_fade(growth):
    found = po.MCTS(Rent(growth), 1_000, seed=0).search(1.0)
    assert found.value == pytest.approx(1 / (1 - 0.9 * growth), rel=0.006) and found.truncated == 0


def test_rewards_that_never_fade_are_reported_as_cut():
    assert po.MCTS(po.problem(Rent(1.02), discount=0.99), 10, seed=0).search(1.0).truncated == 1


def test_a_small_model_without_chance_is_known_to_be_finished():
    class Race(po.Model):
        actions = (1, 2, 3)

        def start(self, rng):
            return 0

        def step(self, place, stride, rng):
            return place + stride, -1.0, place + stride >= 10 or (place, stride) == (0, 2)

    with pytest.raises(po.PlayoutError, match="finished"):
        po.MCTS(Race(), 100).search(11)
    assert po.MCTS(Race(), seed=0).search(2).value < -2  # One way there ends the race, and another does not.


def test_rare_shocks_that_no_action_changes_do_not_lengthen_the_search():
    class Storms(po.Model):
        actions, average = (0, 1), True

        def start(self, rng):
            return 0

        def step(self, level, push, rng):
            return level + push, 0.001 * level * rng.random() - 1000.0 * (rng.random() < 0.01), False

    assert po.MCTS(Storms())._bound_settings.limits.lookahead == 20


@pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")
def test_the_lookahead_is_measured_for_an_interpreted_model():
    class Listed(Orchard):
        def step(self, age, action, rng):
            return super().step(eval("age"), action, rng)

    planner = po.MCTS(Listed(25, 100.0), 100, seed=0)
    assert planner.task.route == "interpreted" and planner.search(0).value > 3


def test_the_lookahead_is_measured_in_copies_of_an_environment():
    env = po.to_gymnasium(Orchard(25, 100.0))
    observation, info = env.reset(seed=0)
    planner = po.MCTS(po.problem(env, average=True, route="step"), 20, seed=0)
    assert planner.search(observation, action_masks=info["action_mask"]).value > 3
