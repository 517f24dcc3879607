"""What every problem in the zoo must do. A new problem is tested by being listed in `PROBLEMS`."""

import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import playout as po
from playout.compiler.trial_run import is_close
from playout.experiments.check import play
from playout.problems.load import prepare

pytestmark = pytest.mark.parametrize("name", sorted(po.zoo.PROBLEMS))


def test_it_is_a_plain_model_that_compiles(name):
    model = po.problem(name)
    assert type(model) is getattr(po.zoo, type(model).__name__) and type(model).__doc__
    assert prepare(model).route == "compiled"
    assert prepare(pickle.loads(pickle.dumps(model))).fingerprint == prepare(model).fingerprint


def test_compiled_episodes_are_those_of_plain_python(name):
    model, task = po.problem(name), prepare(name)
    seen, rng = play(task, seed=5, steps=300), po.Random(5)
    age = 0
    for words, action, reward, done in zip(*seen[:4]):
        if age == 0:
            state = model.start(rng)
        assert is_close(task.codec.decode(words), state)
        state, paid, ended = model.step(state, task.actions[action], rng)
        assert (paid, ended) == (pytest.approx(reward), done)
        age = 0 if done or age + 1 == task.objective.step_limit else age + 1
    assert np.isfinite(seen.rewards).all()


def test_the_check_finds_nothing_wrong(name):
    hard_to_end = "random steps"  # Random play may never reach a goal that can be reached.
    assert [w for w in po.check(name, max_states=1000).warnings if hard_to_end not in w] == []


def test_it_passes_gymnasiums_checker(name):
    if prepare(name).is_game:
        with pytest.raises(po.PlayoutError, match="two players"):
            po.to_gymnasium(name)
    else:
        check_env(po.to_gymnasium(name), skip_render_check=True)
