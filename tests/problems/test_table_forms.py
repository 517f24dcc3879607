"""The layouts in which other libraries' users hold a table, and terminal values, against plain NumPy."""

import itertools

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import playout as po

AXES = "state", "action", "next_state"
BY_ACTION = "action", "state", "next_state"
rng = np.random.default_rng(0)
P = rng.dirichlet(np.ones(4), (4, 3))
PAID = rng.normal(size=(4, 3, 4))
R = (P * PAID).sum(2)
ALLOWED = np.array([[1, 0, 1], [1, 1, 1], [0, 0, 1], [1, 1, 0]], bool)
WORTH = np.array([1.0, -2.0, 5.0, 7.0])


def backed_up(rewards, steps=300, values=0.0, ends=(), transitions=P):
    """Value iteration at discount 0.9, in which the states `ends` keep their first values."""
    first = values = np.zeros(4) + values
    for _ in range(steps):
        values = np.where(np.isin(range(4), ends), first, (rewards + 0.9 * transitions @ values).max(1))
    return values


def values_of(*arguments, **options):
    return pytest.approx(po.solve(po.Table(*arguments, discount=0.9, **options)).values.array, abs=1e-5)


def by_action(array, make=np.array):
    return [make(array[:, action]) for action in range(3)]


@pytest.mark.parametrize("axes", list(itertools.permutations(AXES)))
def test_axes_in_any_order(axes):
    order = [*map(AXES.index, axes)]
    assert backed_up(R) == values_of(P.transpose(order), PAID.transpose(order), axes=axes)
    assert backed_up(R) == values_of(P.transpose(order), R, axes=axes)
    if axes != AXES:
        with pytest.raises(po.PlayoutError, match="would fit") as refusal:
            po.Table(P.transpose(order), R)
        assert f"axes={axes}" in str(refusal.value)


STACKED = sparse.vstack(by_action(P, sparse.csr_array))
NESTED = {
    s: {a: [(P[s, a, t], t, PAID[s, a, t], False) for t in range(4)] for a in range(3)} for s in range(4)
}


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        (by_action(P), R, {}),
        (by_action(P, np.ndarray.tolist), by_action(PAID), {}),
        (by_action(P, sparse.csr_matrix), by_action(PAID, sparse.csr_matrix), {}),
        (sparse.csr_matrix(P.reshape(12, 4)), sparse.csr_matrix(PAID.reshape(12, 4)), {}),
        (P, sparse.coo_array(R), {}),
        (sparse.dok_array(P.reshape(12, 4)), sparse.dok_array(PAID.reshape(12, 4)), {}),
        (STACKED, R, {"axes": BY_ACTION}),
        (STACKED, R.T.ravel(), {"axes": BY_ACTION}),
        (STACKED, by_action(PAID, sparse.csr_array), {"axes": BY_ACTION}),
        (NESTED, None, {}),
    ],
)
def test_other_forms_of_one_table(transitions, rewards, options):
    assert backed_up(R) == values_of(transitions, rewards, **options)


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        (P, np.where(ALLOWED, R, -np.inf), {}),
        ([[P[s, a] if ALLOWED[s, a] else None for a in range(3)] for s in range(4)], R, {}),
        (P[ALLOWED], R[ALLOWED], {"allowed": ALLOWED}),
        (P[ALLOWED], R, {"allowed": ALLOWED}),
        (sparse.csr_array(P[ALLOWED]), sparse.csr_array(PAID[ALLOWED]), {"allowed": ALLOWED}),
    ],
)
def test_ways_to_forbid_an_action(transitions, rewards, options):
    assert backed_up(np.where(ALLOWED, R, -np.inf)) == values_of(transitions, rewards, **options)


def test_an_infinite_cost_forbids_and_rewards_may_be_by_state():
    assert -backed_up(np.where(ALLOWED, R, -np.inf)) == values_of(
        P, np.where(ALLOWED, -R, np.inf), minimize=True
    )
    assert backed_up(WORTH[:, None]) == values_of(P, WORTH)


def test_gymnasiums_dict_is_a_problem():
    lake = po.problem(gymnasium.make("FrozenLake-v1").unwrapped.P, start=0)
    assert po.solve(lake).value == pytest.approx(14 / 17)
    assert po.solve(po.problem(lake, terminal_values={15: 1.0})).value == pytest.approx(28 / 17)
    named = {"new": {"sell": [(1, "sold", 3, True)], "keep": [(1, "new", 1, False)]}}
    assert po.solve(po.problem(named, discount=0.5)).policy("new") == "sell"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: po.Table(P[ALLOWED], R[ALLOWED]), "row for each allowed pair"),
        (lambda: po.Table(P[ALLOWED][1:], R), "allowed="),
        (lambda: po.Table([np.eye(2), np.eye(2)[::-1]], [[0, 1], [2, 3]]), "as many matrices as states"),
        (lambda: po.Table(P, R.T), "Transpose"),
        (lambda: po.Table(P, R, axes=("a", "s", "t")), "axes must"),
        (lambda: po.Table(P, R, axes=BY_ACTION), "cannot have axes"),
        (lambda: po.Table(P), "needs rewards"),
        (lambda: po.Table(NESTED, R), "no rewards"),
        (lambda: po.Table({0: {0: [(1, 0)]}}), "must have the form"),
        (lambda: po.solve(P, R, 0.9), r"po\.Table"),
        (lambda: po.Table(P, R, terminal_values=[1, 2]), "each of the 4 states"),
        (lambda: po.Table(P, R, terminal_values={9: 1}), "does not have"),
        (lambda: po.solve(po.Table(P, R, discount=0.9, terminal_values=WORTH)), "never be paid"),
        (lambda: po.Table(P, sparse.csr_array(PAID.reshape(12, 4)), terminal=[3]), "terminal_values="),
    ],
)
def test_a_form_that_does_not_fit_is_told_what_would(make, message):
    with pytest.raises(po.PlayoutError, match=message):
        make()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("horizon", "ends"), [(3, []), (3, [2]), (None, [2, 3])])
def test_terminal_values_are_paid_at_an_end_state_and_at_the_horizon(horizon, ends, sign):
    rewards = np.where(np.isin(range(4), ends)[:, None], 0, R)
    truth = sign * backed_up(rewards, horizon or 300, WORTH, ends)
    options = {"terminal": ends, "horizon": horizon, "minimize": sign < 0, "terminal_values": sign * WORTH}
    first = po.Table(P, sign * rewards, discount=0.5, **options)
    po.solve(first)
    table = po.problem(first, discount=0.9)
    best = po.solve(table)
    assert best.values.array == pytest.approx(truth, abs=1e-5)
    score = po.evaluate(table, best.policy, episodes=20_000, seed=0, confidence=0.999)
    assert score.low < truth.mean() < score.high
    again = po.problem(table.to_frame(), discount=0.9, horizon=horizon)
    assert po.solve(again).values.array == pytest.approx(truth, abs=1e-5)


def test_an_absorbing_state_pays_its_value_at_the_horizon_if_there_is_one():
    table = po.Table([[[0, 1]], [[0, 1]]], [0, 0], start=0, discount=0.5, terminal_values=[0, 8])
    assert po.solve(table).value == pytest.approx(4)
    assert po.solve(po.problem(table, horizon=3)).value == pytest.approx(1)


def test_a_policy_may_be_a_tuple():
    table = po.Table(P, R, discount=0.9)
    assert po.predict(table, (0, 2, 1, 0)).value == po.predict(table, [0, 2, 1, 0]).value
