"""The examples run, and find what is published or known. The textbook's use fewer runs than their defaults."""

import importlib
import itertools
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import playout as po

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    for folder in EXAMPLES, EXAMPLES / "textbook", EXAMPLES / "agents":
        monkeypatch.syspath_prepend(folder)
    yield importlib.import_module
    importlib.import_module("matplotlib.pyplot").close("all")


def test_inventory(example, capsys):
    comparison = example("inventory").main(train_steps=500_000)
    assert "-6.835942, to within" in capsys.readouterr().out
    assert comparison.best == "optimal" and not comparison.tied
    assert comparison.row("base-stock").parameters == {"level": 28}
    assert "Tuning base-stock" in Path("report.html").read_text("utf-8")


def test_long_lead_time(example):
    """With a lead time of 2 the least cost is 4.395 (Zipkin 2008), and the capped rule's is within 1% of it."""
    comparison, fill_rates = example("long_lead_time").main(lead_time=2, seconds=1)
    assert comparison["capped base stock"].mean == pytest.approx(4.41, abs=0.03)
    assert all(comparison[name].mean > 4.37 for name in comparison)
    assert 0.8 < fill_rates["capped base stock"].low < fill_rates["capped base stock"].high < 0.95
    assert "Fill rates" in Path("report.html").read_text("utf-8")


def test_sepsis(example):
    comparison, judged = example("sepsis").main(train_steps=100_000)
    assert comparison.optimum.mean == pytest.approx(0.87514170, abs=1e-6)
    assert comparison["clinicians"].mean == pytest.approx(0.78184489, abs=0.005)
    assert judged.low < comparison.optimum.mean < judged.high


def test_own_game(example):
    perfect, search, match = example("own_game").main(games=100)
    assert [perfect.values[*heaps, 0] for heaps in [(1, 2), (2, 2), (3, 0)]] == [-1, 1, 1]
    assert perfect.q[search.state, search.action] == perfect.values[search.state] == 1
    assert match["perfect"].low > match["random"].high


def test_self_play(example, monkeypatch, capsys):
    typed = itertools.cycle(["no", *map(str, range(24))])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    match = example("self_play").main(seconds=None, steps=60_000)
    assert match.low > 0 and capsys.readouterr().out.endswith("You lose.\n")


def test_judge_from_log(example):
    job = example("judge_from_log")
    log = po.record(job.Customer(), job.current, episodes=5000, seed=0)
    judged = po.evaluate_log(log, job.proposed, reward_range=(0, 10))
    assert judged.low < po.evaluate(job.Customer(), job.proposed, exact=True).mean < judged.high
    assert judged.verdict == "better"


def test_figure_4_2(example):
    _, found = example("figure_4_2").main()
    assert len(found["policies"]) == 5
    assert found["values"][20, 20] == pytest.approx(636.98960680, abs=1e-5)


def test_figure_4_3(example):
    _, found = example("figure_4_3").main()
    assert [found["values"][capital] for capital in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64])
    assert [found["stakes"][capital] for capital in (25, 50, 51, 64)] == [25, 50, 1, 11]


def test_figure_5_1(example):
    many = example("figure_5_1").main()[1][500_000]
    assert many.value == pytest.approx(-0.35011115, abs=3 * many.standard_error)


def test_figure_5_2(example):
    _, run = example("figure_5_2").main(episodes=2_000_000)
    assert po.evaluate("blackjack", run.policy, exact=True).mean == pytest.approx(-0.04311311, abs=0.002)


def test_figure_5_3(example):
    _, errors = example("figure_5_3").main(runs=20)
    assert errors["truth"] == pytest.approx(-0.27720419)
    assert errors["weighted"][:10].mean() < errors["ordinary"][:10].mean()
    assert max(errors["weighted"][-1], errors["ordinary"][-1]) < 0.005


def test_figure_5_4(example):
    _, estimates = example("figure_5_4").main(runs=6, episodes=100_000)
    assert 0.6 < np.median(estimates[:, -1]) < 1.1 and np.ptp(estimates[:, -1]) > 0.1


def test_example_6_2(example):
    _, errors = example("example_6_2").main(runs=8)
    assert errors["td, 0.05"][-1] < min(row[-1] for name, row in errors.items() if "monte" in name)


def test_example_6_6(example):
    _, returns = example("example_6_6").main(runs=30)
    assert returns["Sarsa"][300:].mean() == pytest.approx(-25, abs=6)
    assert returns["Q-learning"][300:].mean() == pytest.approx(-50, abs=6)


def test_figure_7_2(example):
    _, errors = example("figure_7_2").main(runs=40, lengths=(1, 4, 64), step_sizes=(0.1, 0.4, 0.8))
    assert min(errors[4]) == pytest.approx(0.27, abs=0.03)
    assert min(errors[1]) == pytest.approx(0.35, abs=0.03)
    assert min(errors[64]) > min(errors[1])


def test_agent_sarsa_lambda(example):
    errors = example("sarsa_lambda").main(runs=12)
    assert errors[0.0] == pytest.approx(0.35, abs=0.04)
    assert errors[0.8] == pytest.approx(0.26, abs=0.04)


def test_agent_dyna_q(example):
    """The book's agents need about 25, 5 and 3 episodes, and the shortest path has 14 steps."""
    _, lengths = example("dyna_q").main()
    needed = {n: 1 + np.argmax(curve < 30) for n, curve in lengths.items()}
    assert 18 <= needed[0] <= 32 and 4 <= needed[5] <= 7 and needed[50] <= 3
    assert 14 < lengths[50][10:].mean() < 19


def test_agent_count_bonus(example):
    """The bonus tries each arm once, so its eleventh step is the spike in the book's figure."""
    ucb, greedy = example("count_bonus").main(runs=150)[1].values()
    assert ucb[:10].mean() == pytest.approx(0, abs=0.1) and ucb[10] == pytest.approx(1.1, abs=0.25)
    assert ucb[900:].mean() == pytest.approx(1.5, abs=0.12)
    assert ucb[900:].mean() > greedy[900:].mean() + 0.05
