"""The figures show the results' own numbers, in the user's own words."""

import enum
import io
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import playout as po
from playout.display.curves import band
from playout.policies.table import TablePolicy
from playout.policies.values import Values
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed


def texts(figure):
    figure.savefig(io.BytesIO(), format="png")
    return [text.get_text() for text in figure.findobj(Text)]


def cells(ax):
    """A map as {(x, y): number}."""
    mesh = ax.collections[0]
    corners, grid = mesh.get_coordinates(), mesh.get_array()
    centres = (corners[:-1, :-1] + corners[1:, 1:]) / 2
    return {tuple(centres[j, i]): grid[j, i] for j, i in np.argwhere(~np.ma.getmaskarray(grid))}


def points(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]


def spans(ax):
    return [tuple(line.get_xdata()) for line in ax.lines if line.get_marker() == "|"]


def values_of(numbers):
    return Values(Listed.of(list(numbers)), np.array([list(numbers.values())], float))


@pytest.fixture(scope="module")
def blackjack():
    return po.solve("blackjack")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Crate(NamedTuple):
    size: Size
    width: int
    depth: int
    age: int


CRATES = {
    Crate(size, width, depth, age): 1000 * (size is Size.LARGE) + 100 * width + 10 * depth + age
    for size in reversed(Size)
    for width in range(3)
    for depth in range(5)
    for age in range(4)
}


def test_a_map_puts_each_value_in_its_own_cell(blackjack):
    [ax] = po.plot(blackjack, "value", x="total", y="dealer", at={"usable_ace": 1}).axes
    expected = {(s.total, s.dealer): value for s, value in blackjack.values.items() if s.usable_ace}
    assert cells(ax) == expected
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("total", "dealer")


def test_a_policy_map_names_each_action_in_its_cell(blackjack):
    [ax] = po.plot(blackjack.policy, at={"usable_ace": 0, "total": range(12, 21)}).axes
    written = {text.get_position(): text.get_text() for text in ax.texts if text.get_text().isdigit()}
    assert written == {(d, t): str(blackjack.policy((t, d, 0))) for t in range(12, 21) for d in range(1, 11)}


def test_a_field_with_few_values_gets_a_map_for_each_on_one_scale(blackjack):
    figure = po.plot(blackjack.values)
    assert {"usable_ace = 0", "usable_ace = 1"} <= set(texts(figure))
    assert len({ax.collections[0].get_clim() for ax in figure.axes}) == 1


def test_q_shows_the_greatest_or_a_chosen_action(blackjack):
    at = {"usable_ace": 0}
    assert cells(po.plot(blackjack.q, at=at).axes[0])[10, 20] == blackjack.q[(20, 10, 0), 0]
    assert cells(po.plot(blackjack.q, at=at, action=1).axes[0])[10, 20] == blackjack.q[(20, 10, 0), 1]


def test_the_richest_fields_are_the_axes_and_the_others_are_named():
    figure = po.plot(values_of(CRATES), at={"size": "LARGE", "width": 2})
    assert cells(figure.axes[0]) == {
        (age, depth): 1200 + 10 * depth + age for depth in range(5) for age in range(4)
    }
    assert "size = LARGE, width = 2" in texts(figure)


def test_an_enum_axis_is_in_its_declared_order():
    [ax] = po.plot(values_of(CRATES), x="size", y="width", at={"depth": 0, "age": 0}).axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["SMALL", "LARGE"]
    assert cells(ax)[1, 2] == 1200


def test_a_horizon_shows_the_step_as_an_axis_or_one_step():
    best = po.solve(po.problem("gambler", goal=10, horizon=3))
    shown = cells(po.plot(best, "value").axes[0])
    assert shown == {
        (step, capital): best.values.at(step)[capital] for step in range(3) for capital in range(1, 10)
    }
    for step in 0, 2:
        [line] = po.plot(best, "value", step=step).axes[0].lines
        assert list(line.get_ydata()) == [best.values.at(step)[capital] for capital in range(1, 10)]


def test_a_rule_is_mapped_over_its_problem():
    def cautious(capital):
        return 1 + (2 <= capital <= 5)

    [line] = po.plot(cautious, problem=po.problem("gambler", goal=10)).axes[0].lines
    assert list(line.get_ydata()) == [cautious(capital) for capital in range(1, 10)]


def test_states_with_many_fields_or_continuous_ones_still_draw():
    rng = np.random.default_rng(0)
    boards = values_of({tuple(row): sum(row) for row in rng.integers(3, size=(200, 12)).tolist()})
    assert sum(bar.get_height() for bar in po.plot(boards).axes[0].patches) == len(boards)
    places = values_of({tuple(row): row[0] for row in rng.random((900, 3)).tolist()})
    figure = po.plot(places, x="state_0", y="state_2")
    dots = figure.axes[0].collections[0]
    assert "any state_1" in texts(figure)
    assert len(dots.get_array()) == 900 and (dots.get_array() == dots.get_offsets()[:, 0]).all()


@pytest.mark.parametrize(
    "numbers", [{0: 1.0}, {(0, 0): 0.0, (0, 1): 0.0}, {"a": 1e300, "b": np.nan, "c": -np.inf}]
)
def test_degenerate_tables_draw(numbers):
    assert "value" in texts(po.plot(values_of(numbers)))


def test_names_are_never_mathematics():
    names = ["$5 or $\\nonsense{", "_hidden", "$x^2$"]
    states = Listed.of([(name, row) for name in names for row in range(2)])
    policy = TablePolicy(states, Actions(names), choices=np.array([0, 1, 2, 0, 1, 2]))
    estimates = {name: po.Estimate(1, 0, 2) for name in names}
    for figure in (
        po.plot(policy),
        po.plot(estimates, title=names[0]),
        po.plot(values_of(dict.fromkeys(names, 1))),
    ):
        assert set(names) <= set(texts(figure))
        assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())


def test_a_comparison_shows_every_entry_and_survives_a_failed_one():
    entries = {"best": "optimal", "random": "random", "learned": po.QLearning(), "broken": {}}
    grid = {"step_size": [0.1, 0.2, 0.4]}
    result = po.compare("blackjack", entries, grid=grid, seeds=2, train_steps=2000, episodes=2000, seed=0)
    figure, scored = po.plot(result), [row for row in result.rows if row.estimate]
    value, difference, _, tuning = figure.axes
    assert spans(value)[:3] == [(row.estimate.low, row.estimate.high) for row in scored]
    assert points(difference) == [row.difference.mean for row in scored[1:]]
    assert list(tuning.lines[0].get_ydata()) == [point.estimate.mean for point in result.row("learned").sweep]
    assert {"broken", "failed", "best possible"} <= set(texts(figure))


def test_the_band_across_seeds_is_students_interval():
    steps = np.arange(1, 501)
    runs = [{"step": steps, "episode": steps, "return": steps + shift} for shift in (0.0, 1.0, 2.0)]
    at, mean, low, high = band(runs, False)
    assert mean == pytest.approx(at + 1)
    assert high - low == pytest.approx(2 * 4.302653 / 3**0.5)


def test_runs_under_one_name_share_a_line():
    runs = [po.learn("blackjack", po.QLearning(n=n), episodes=300, seed=s) for n in (1, 2) for s in range(2)]
    [ax] = po.plot(runs).axes
    assert [text.get_text() for text in ax.get_legend().texts] == ["q-learning", "q-learning(n=2)"]
    line = po.plot(runs[0], "curve").axes[0].lines[0]
    assert line.get_ydata().mean() == pytest.approx(runs[0].curve["return"].mean())


def test_a_search_shows_its_actions_and_its_principal_line():
    search = po.MCTS("blackjack", 2000, seed=0).search((12, 10, 0))
    actions, tree = po.plot(search).axes
    assert points(actions)[0] == search.value
    bold = [text.get_text() for text in tree.texts if text.get_weight() == "bold"]
    assert [text.split(" ")[0] for text in bold] == [f"{b.action}\n{b.visits:,}" for b in search.line[:3]]


def test_a_log_shows_its_interval_and_where_its_weight_lies():
    import pandas as pd

    log = pd.DataFrame({"reward": [1.0, 0, 0, 0] * 50, "probability": 0.25, "new": [0.875, 0.125, 0, 0] * 50})
    result = po.evaluate_log(log, target="new")
    assert spans(po.plot(result, "intervals").axes[0])[0] == (result.low, result.high)
    figure = po.plot(result, "weights")
    episodes, weight = (patch.get_data().values for patch in figure.axes[0].patches)
    assert (list(episodes[episodes > 0]), list(weight[weight > 0])) == (
        [0.25, 0.25],
        pytest.approx([0.125, 0.875]),
    )
    assert any("50.0% have no weight" in text for text in texts(figure))


def test_an_unbounded_interval_runs_off_the_edge():
    [ax] = po.plot(po.Estimate(1.0, -np.inf, np.inf)).axes
    assert tuple(ax.lines[0].get_xdata()) == ax.get_xlim()


def test_a_panel_goes_into_the_users_axes(blackjack):
    ax = Figure().add_subplot()
    assert po.plot(blackjack, "policy", at={"usable_ace": 1}, ax=ax, title="Mine") is ax.figure
    assert ax.get_title("left") == "Mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "totl"}, "They have total, dealer, usable_ace"),
        ({"at": {"dealer": 11}}, "from 1 to 10"),
        ({"at": {"total": 4, "usable_ace": 1}}, "Nothing is known"),
        ({"x": "total", "y": "total"}, "named twice"),
        ({"at": 3}, "field: value"),
        ({"kind": "tree"}, "policy"),
        ({"action": 1}, "result.q"),
        ({"step": -1}, "step"),
        ({"ax": Figure().add_subplot()}, "there are 4"),
    ],
)
def test_mistakes_are_explained(blackjack, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.plot(blackjack, **options)


@pytest.mark.parametrize(
    ("thing", "message"), [(3, "cannot be drawn"), (len, "problem="), ([], "share a plot")]
)
def test_what_cannot_be_drawn_is_refused(thing, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.plot(thing)


def test_a_figure_shows_in_a_notebook_and_leaves_pyplot_alone():
    script = """
import sys, matplotlib, playout as po
before = dict(dict.items(matplotlib.rcParams))
assert po.plot(po.Estimate(1, 0, 2))._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules and dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_hopeless_entry_does_not_squeeze_the_differences():
    table = po.Table(np.ones((1, 3, 1)), [[1.0, 0.9, -100.0]], horizon=1)
    comparison = po.compare(table, {str(action): [action] for action in range(3)}, episodes=10)
    (ax,) = po.plot(comparison, "differences").axes
    assert -1 < ax.get_xlim()[0] < -0.1 and "<" in [line.get_marker() for line in ax.lines]


def test_a_field_that_may_be_none_can_be_held_or_be_an_axis():
    values = values_of({(part, age): 10 * (part or 0) + age for part in (2, None, 1) for age in range(3)})
    [ax] = po.plot(values, x="state_0", y="state_1").axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["None", "1", "2"] and cells(ax)[2, 1] == 21
    assert "state_0 = None" in texts(po.plot(values, at={"state_0": None}))
