from dataclasses import dataclass

import pytest

import playout as po


@pytest.mark.parametrize("base", [po.QLearning, po.Sarsa, po.MonteCarlo, po.TD, po.DQN])
@pytest.mark.parametrize("name", ["update", "choose_action", "_target"])
def test_a_method_that_nothing_calls_is_refused(base, name):
    mine = type("Mine", (base,), {name: lambda self, *args: 0})
    with pytest.raises(po.PlayoutError, match=rf"Nothing calls Mine\.{name}.*Set its options"):
        mine()


@pytest.mark.parametrize("epsilon", [0.3, lambda self, step: 0.3])
def test_an_attribute_that_an_option_would_hide_is_refused(epsilon):
    with pytest.raises(po.PlayoutError, match=r"po\.QLearning\(epsilon=\.\.\.\)"):
        type("Mine", (po.QLearning,), {"epsilon": epsilon})()


def test_new_defaults_and_members_that_are_called_take_effect():
    @dataclass(frozen=True, kw_only=True)
    class Brief(po.QLearning):
        epsilon: float = 0.3

        def default_steps(self, task):
            return self.budget()

        def budget(self):
            return 123

    run = po.learn(po.Table([[[1.0]]], [[1.0]], discount=0.5), Brief(), seed=0)
    assert run.steps == 123 and Brief().epsilon == 0.3
