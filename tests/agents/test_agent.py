"""An agent is a method like any other."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.agents.learner import AgentLearner
from tests.agents import learners
from tests.agents.learners import Q, Stock, Wander
from tests.agents.test_compiled import assert_alike

pytestmark = pytest.mark.filterwarnings("ignore::playout.InterpretedWarning")


@dataclass
class Fixed(Q):
    def act(self, state, allowed, rng):
        return allowed[-1]


@pytest.mark.parametrize("changes", [{}, {"horizon": 7}, {"time_limit": 7}])
def test_q_learning_gives_the_built_in_q_on_the_same_experience(changes):
    problem = po.problem(Stock(), **changes)
    built_in = po.QLearning(step_size=0.05, initial=0, behavior=lambda stock: min(3, 5 - stock))
    ours, theirs = (po.learn(problem, method, steps=20_000, seed=3) for method in (Fixed(), built_in))
    for step in 0, 6:
        np.testing.assert_allclose(ours.q.at(step), theirs.q.at(step), 1e-13)
    assert ours.curve.equals(theirs.curve)


def test_q_learning_finds_the_optimal_q():
    problem = po.problem("Taxi-v4", discount=0.9)
    run = po.learn(problem, Q(1.0, 1.0), steps=1_500_000, seed=0)
    best = po.solve(problem)
    met = [state for state in range(500) if state in run.q]
    assert len(met) == 400
    for state in met:
        assert [run.q[state, a] for a in range(6)] == pytest.approx([best.q[state, a] for a in range(6)])


@pytest.mark.parametrize("name", ["DoubleQ", "ExpectedSarsa", "UCB", "Reinforce", "Target", "NStep"])
def test_other_agents_come_near_the_optimum(name):
    run = po.learn(Stock(), getattr(learners, name)(), steps=200_000, seed=0)
    found, best = (po.evaluate(Stock(), p, exact=True).mean for p in (run.policy, po.solve(Stock()).policy))
    assert found > 0.85 * best > 0


def test_r_learning_finds_the_optimal_gain():
    problem = po.problem(Stock(), discount=1, average=True)
    run = po.learn(problem, learners.RLearning(0.01), steps=1_000_000, seed=0)
    assert run.agent.gain == pytest.approx(
        po.evaluate(problem, po.solve(problem).policy, exact=True).mean, abs=0.15
    )


class Chain(po.Model):
    actions = ("on", "never")

    def start(self, rng):
        return "a"

    def allowed(self, place, action):
        return action == "on"

    def step(self, place, action, rng):
        return {"a": "b", "b": "c", "c": "c"}[place], 1.0, place == "c"


class Counting(po.Agent):
    q = po.ByAction(7)
    other = po.ByAction(7)
    arrivals = po.ByState(0)
    begun = ends = 0

    def begin(self):
        self.begun += 1

    def act(self, state, allowed, rng):
        return allowed[0]

    def update(self, state, action, reward, next_state, done):
        self.ends += done
        self.arrivals[next_state] += 1
        self.q[state, action] = reward + self.q[next_state].max()


@pytest.mark.parametrize(
    "changes, ends, arrivals",
    [({}, 100, [0, 100, 100]), ({"time_limit": 2}, 0, [0, 100, 100]), ({"horizon": 2}, 100, [0, 100, 0])],
)
def test_what_an_agent_is_told(changes, ends, arrivals):
    original = Counting()
    agent = po.learn(po.problem(Chain(), **changes), original, episodes=100, seed=0).agent
    assert (agent.begun, agent.ends, agent.discount) == (100, ends, 1)
    assert [agent.arrivals.at(min(step, 1))[place] for step, place in enumerate("abc")] == arrivals
    assert agent.q["a", "on"] == {"time_limit": 9, "horizon": 2, None: 3}[next(iter(changes), None)]
    assert (agent.q["a", "never"], agent.other["a", "never"]) == (-np.inf, 7)
    assert vars(original) == {}


def test_an_agent_sees_rewards_where_the_problem_has_costs():
    run = po.learn(po.problem(Chain(), minimize=True), Counting(), episodes=10, seed=0)
    assert (run.agent.q["a", "on"], run.q["a", "on"], run.score.mean) == (-3, 3, 3)


def test_without_q_the_policy_is_what_act_does():
    class Coin(po.Agent):
        def act(self, state, allowed, rng):
            return allowed[-1] if rng.random() < 0.3 else allowed[0]

        def update(self, state, action, reward, next_state, done):
            pass

    def coin(stock, rng):
        return min(3, 5 - stock) if rng.random() < 0.3 else 0

    run = po.learn(Stock(), Coin(), steps=1000, seed=0)
    found, truth = (po.evaluate(Stock(), policy, exact=True).mean for policy in (run.policy, coin))
    assert found == pytest.approx(truth, rel=0.1) and run.q is None


def test_a_run_pickles():
    run = po.learn(Stock(), Q(), steps=1000, seed=0)
    again = pickle.loads(pickle.dumps(run))
    assert again.agent.visits[0] == run.agent.visits[0] > 0 and "learned by Q" in repr(again)


@pytest.mark.parametrize(
    "problem, name",
    [
        (Wander(), "RLearning"),
        (Wander(), "Reinforce"),
        (Wander(), "NStep"),
        ("cliff-walking", "Sweeping"),
        (po.problem("Taxi-v4", route="step"), "Q"),
    ],
)
def test_resuming_is_exact(problem, name, tmp_path, monkeypatch):
    agent = getattr(learners, name)()
    options = {"steps": 3000, "seed": 0, "checkpoint": tmp_path / "run", "checkpoint_every": 0}
    advance = AgentLearner.advance

    def interrupted(self):
        self.clock.pause_at = min(self.clock.pause_at, 1501)
        if self.clock.steps == 1501:
            raise KeyboardInterrupt
        advance(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AgentLearner, "advance", interrupted)
        po.learn(problem, agent, **options)
    resumed = po.learn(problem, agent, **options)
    assert resumed.resumed_at == 1501
    assert_alike(resumed, po.learn(problem, agent, steps=3000, seed=0))


SCRIPT = """
from dataclasses import dataclass
import playout as po

@dataclass
class Mine(po.Agent):
    step_size: float = 0.5
    q = po.ByAction(0.0)

    def act(self, state, allowed, rng):
        return self.q[state].argmax()

    def update(self, state, action, reward, next_state, done):
        self.q[state, action] += self.step_size * (reward + self.q[next_state].max() - self.q[state, action])
"""


def test_the_command_line_resumes_only_the_same_code(tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(SCRIPT)
    words = ["learn", "cliff-walking", "--method", f"{script}:Mine", "-o", "step_size=1", "--steps", "9000"]
    words += ["--checkpoint", str(tmp_path / "run"), "--json"]

    def command():
        return subprocess.run([sys.executable, "-m", "playout", *words], capture_output=True, text=True)

    assert json.loads(command().stdout)["score"]["mean"] == -13
    assert json.loads(command().stdout)["resumed_at"] == 9000
    script.write_text(SCRIPT.replace("reward +", "2 * reward +"))
    assert "the agent's code" in command().stderr


def test_compare_takes_a_file(tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(SCRIPT)
    entries = {"mine": f"{script}:Mine(step_size=1)"}
    assert po.compare("cliff-walking", entries, train_steps=9000, seeds=2, seed=0)["mine"].mean == -13


def test_compare_tunes_an_agent_alike_on_any_executor(tmp_path):
    def compared(**options):
        grid = {"step_size": [1e-9, 0.004]}
        entries = [Q, learners.Reinforce()]
        return po.compare(
            Stock(), entries, grid=grid, train_steps=50_000, seeds=2, episodes=500, seed=0, **options
        )

    here = compared(checkpoint=tmp_path)
    assert here.row("Reinforce").parameters == {"step_size": 0.004} and os.listdir(tmp_path)
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        there = compared(executor=client)
    with ThreadPoolExecutor(2) as pool:
        threaded = compared(executor=pool)
    for name in "Q", "Reinforce":
        assert here[name].mean == there[name].mean == threaded[name].mean


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mistakes_are_named():
    class NoUpdate(po.Agent):
        act = Q.act

    class Short(Q):
        def update(self, state, action, reward):
            pass

    class Narrowed(Q):
        def update(self, state, action, reward, next_state, done):
            self.visits = self.visits * 0.5

    for agent, words in (
        (NoUpdate, "needs a method update"),
        (Short, "must be update"),
        (Narrowed, "replaced by"),
    ):
        with pytest.raises(po.ModelError, match=words):
            po.learn(Stock(), agent, steps=10)
    with pytest.raises(po.PlayoutError, match="takes the number"):
        po.ByState([1, 2])
    with pytest.raises(po.PlayoutError, match="is a game"):
        po.learn("tic-tac-toe", Q(), steps=10)
    with pytest.raises(po.PlayoutError, match="continuous"):
        po.learn("cart-pole", Q(), steps=1000)
    with pytest.raises(po.DivergedError, match="NaN"):
        _ = po.learn(Stock(), Q(step_size=1e200), steps=1000, seed=0).policy
