import dataclasses

import pytest

import playout as po
from playout.experiments import registry
from playout.experiments.methods import as_method, as_method_or_planner
from playout.training.learner import Method


@dataclasses.dataclass(frozen=True)
class ForEpisodes(po.Sarsa):
    name = "for-episodes"

    def learner(self, task, clock, seed):
        if task.objective.discount < 1:
            raise po.PlayoutError("It needs a discount of 1.\nUse Sarsa.")
        return super().learner(task, clock, seed)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(po, "ForEpisodes", ForEpisodes, raising=False)
    line = registry.Registered(
        "for-episodes", "ForEpisodes", compared_by_default=lambda task, is_solved: True
    )
    monkeypatch.setattr(registry, "METHODS", [line])


def test_each_line_names_its_class():
    for method in registry.METHODS:
        if method.is_planner:
            assert isinstance(as_method_or_planner(method.name, "gambler"), po.Policy)
        else:
            assert isinstance(as_method(method.name), Method) and method.load().name == method.name


def test_one_line_reaches_every_verb(registered):
    assert as_method("for_episodes(n=3)") == ForEpisodes(n=3)
    assert registry.offered_to("learn") == "for-episodes"
    assert po.check("gambler").methods["ForEpisodes"].works
    comparison = po.compare("gambler", seeds=1, train_steps=100, episodes=10, seed=0)
    assert set(comparison) == {"optimal", "for-episodes", "random"}


def test_check_reports_a_methods_own_refusal(registered):
    assert po.check("jump-gridworld").methods["ForEpisodes"] == (False, "It needs a discount of 1.")
