"""`po.learn_from`, against the book's examples and the updates written out in plain Python."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import playout as po

EXAMPLE_6_4 = [[("A", None, 0), ("B", None, 0)]] + [[("B", None, 1)]] * 6 + [[("B", None, 0)]]


def random_episodes(count=30):
    rng = np.random.default_rng(0)
    return [
        [
            ((int(rng.integers(2)), int(rng.integers(2))), "ab"[rng.integers(2)], rng.normal())
            for _ in range(length)
        ]
        for length in rng.integers(1, 7, count)
    ]


def test_example_6_4():
    assert dict(po.learn_from(EXAMPLE_6_4, po.MonteCarlo(), passes=None).values.items()) == pytest.approx(
        {"A": 0, "B": 0.75}
    )
    batch = po.learn_from(EXAMPLE_6_4, po.TD(step_size=0.01), passes=None)
    assert list(batch.values) == pytest.approx([0.75, 0.75])
    assert batch.updates.groupby("state").target.mean().tolist() == pytest.approx([0.75, 0.75])
    assert "batch updating" in repr(batch)


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("method", [po.TD, po.Sarsa])
def test_n_step_updates(method, n):
    episodes, table, rows = random_episodes(), defaultdict(lambda: 0.5), []
    key = (lambda step: step[0]) if method is po.TD else (lambda step: step[:2])
    for number, episode in enumerate(episodes * 2):
        for t, step in enumerate(episode):
            target = sum(0.9**k * later[2] for k, later in enumerate(episode[t : t + n]))
            target += 0.9**n * table[key(episode[t + n])] if t + n < len(episode) else 0
            before = table[key(step)]
            table[key(step)] += 0.2 * (target - before)
            rows.append((number, t, *step[:2], target, before, table[key(step)]))
    learned = po.learn_from(episodes, method(n=n, step_size=0.2, initial=0.5), 0.9, passes=2)
    columns = ["episode", "step", "state", "action", "target", "before", "after"]
    pd.testing.assert_frame_equal(learned.updates, pd.DataFrame(rows, columns=columns), check_dtype=False)
    found = learned.values if method is po.TD else learned.q
    assert {place: found[place] for place in table} == pytest.approx(table)


@pytest.mark.parametrize(
    ("method", "ahead"),
    [
        (po.QLearning(step_size=0.3), max),
        (po.Sarsa(step_size=0.3, expected=True, epsilon=0.2), lambda q: 0.8 * max(q) + 0.2 * np.mean(q)),
    ],
)
def test_one_step_control(method, ahead):
    episodes, q = random_episodes(), defaultdict(float)

    def errors(q):
        for episode in episodes:
            for (state, action, reward), after in zip(episode, [*episode[1:], None]):
                future = ahead([q[after[0], other] for other in "ab"]) if after else 0
                yield (state, action), reward + 0.9 * future - q[state, action]

    for pair, error in errors(q):
        q[pair] += 0.3 * error
    learned = po.learn_from(episodes, method, 0.9)
    assert {pair: learned.q[pair] for pair in q} == pytest.approx(q)

    batch = pd.DataFrame(errors(po.learn_from(episodes, method, 0.9, None).q))
    assert batch.groupby(0)[1].sum().abs().max() < 1e-9


@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("sampling", [None, "ordinary", "weighted"])
def test_monte_carlo(visits, sampling):
    episodes = [[(*step, 0.5) for step in episode] for episode in random_episodes()]
    target, samples = {"a": 0.8, "b": 0.2}, defaultdict(list)
    for episode in episodes:
        for t, (state, *_) in enumerate(episode):
            if visits == "every" or all(step[0] != state for step in episode[:t]):
                weight = np.prod([target[step[1]] / 0.5 for step in episode[t:]]) if sampling else 1
                samples[state].append((weight, sum(0.9**k * step[2] for k, step in enumerate(episode[t:]))))
    method = po.MonteCarlo(visits=visits, sampling=sampling or "weighted")
    learned = po.learn_from(episodes, method, 0.9, policy=sampling and dict.fromkeys(samples, target))
    for state, pairs in samples.items():
        weights, returns = np.array(pairs).T
        expected = weights @ returns / (weights.sum() if sampling == "weighted" else len(weights))
        assert learned.values[state] == pytest.approx(expected)
        assert learned.updates.after[learned.updates.state == state].iloc[-1] == learned.values[state]


def test_a_log_with_truncated_episodes():
    log = po.record(po.problem("gridworld", time_limit=5), "random", episodes=20_000, seed=0)
    exact = po.predict(po.problem("gridworld", discount=0.8), "random")
    for method in po.TD(), po.MonteCarlo(visits="every"):
        learned = po.learn_from(log, method, 0.8, None)
        assert max(abs(learned.values[state] - value) for state, value in exact.values.items()) < 0.1
    assert po.learn_from(log, po.QLearning(), passes=None).values[0, 3] == pytest.approx(-3)
    sarsa = po.learn_from(log, po.Sarsa(), 0.8, None)
    assert sarsa.q[(1, 1), sarsa.q.actions[0]] == pytest.approx(exact.q[(1, 1), 0], abs=0.2)


def test_a_log_of_costs():
    log = pd.DataFrame({"episode": [0, 1, 2], "state": "s", "action": ["a", "b", "a"], "cost": [4, 1, 2]})
    learned = po.learn_from(log, po.QLearning())
    assert (learned.q["s", "a"], learned.values["s"], learned.policy("s")) == (3, 1, "b")
    assert learned.updates.target.tolist() == [4, 1, 2]


@pytest.mark.parametrize(
    ("episodes", "method", "options", "message"),
    [
        ([], "td", {}, "no episodes"),
        ([("s", "a", 1)], "td", {}, "step 0 of episode 0"),
        ([[("s", "a", np.nan)]], "td", {}, "reward at step 0"),
        (EXAMPLE_6_4, "dqn", {}, "only by acting"),
        (EXAMPLE_6_4, "monte-carlo", {"policy": "random"}, "needs the probability"),
        ([[("s", "a", 1, 0.5)]], "td", {"policy": "random"}, "takes no target policy"),
        ([[("s", "stay", 1), ("s", "go", 0)]], "q-learning", {"passes": None}, "does not settle"),
    ],
)
def test_refusals(episodes, method, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.learn_from(episodes, method, **options)


def test_episodes_may_come_from_a_generator():
    episodes = ([("A", "go", reward)] for reward in (1, 2, 6))
    assert po.learn_from(episodes, po.MonteCarlo()).values["A"] == pytest.approx(3)
