import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import playout as po


def dense(table):
    """The (S, A, S) probabilities, (S, A) rewards and (S, A) chances of ending that the solvers see."""
    held = table.transitions
    shape = table.n_states, table.n_actions
    state = np.repeat(np.arange(table.n_states), np.diff(held.first_pair))
    pair = np.repeat(np.arange(len(state)), np.diff(held.first_successor))
    chances, rewards, endings = np.zeros((*shape, table.n_states)), np.full(shape, np.nan), np.zeros(shape)
    chances[state[pair], held.action[pair], held.successor] = held.probability
    assert np.count_nonzero(chances) == len(held.successor)  # Distinct, and none of them zero.
    rewards[state, held.action], endings[state, held.action] = held.reward, held.ending
    return chances, rewards, endings


def arrays(seed=0, states=6, actions=3):
    rng = np.random.default_rng(seed)
    chances = rng.random((states, actions, states)) * (rng.random((states, actions, states)) < 0.5)
    chances[..., 0] += 0.1
    return chances / chances.sum(2, keepdims=True), rng.normal(size=(states, actions))


@pytest.mark.parametrize(
    "form",
    [np.array, np.asfortranarray, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, sparse.lil_array],
)
def test_every_form_of_array_gives_the_same_table(form):
    chances, rewards = arrays()
    given = form(chances.reshape(18, 6) if "sparse" in getattr(form, "__module__", "") else chances)
    table = po.Table(given, rewards)
    assert np.allclose(dense(table)[0], chances, rtol=1e-14) and np.array_equal(dense(table)[1], rewards)
    assert np.allclose(table.start, 1 / 6) and list(table.states) == list(range(6))


def test_duplicates_are_summed_and_zeros_dropped_without_touching_the_matrix():
    matrix = sparse.csr_matrix(([0.25, 0.5, 0.25, 0.0, 1.0], [1, 0, 1, 1, 0], [0, 3, 5]), shape=(2, 2))
    assert dense(po.Table(matrix, [[1], [2]]))[0].tolist() == [[[0.5, 0.5]], [[1, 0]]]
    assert matrix.indices.tolist() == [1, 0, 1, 1, 0]


def test_later_edits_of_the_arrays_do_not_reach_the_table():
    chances, rewards = arrays()
    given = sparse.csr_array(chances.reshape(18, 6)), rewards.copy(), np.full(6, 1 / 6), np.ones((6, 3), bool)
    table = po.Table(*given)
    for array in given[0].data, given[0].indices, *given[1:]:
        array[:] = 0
    assert np.allclose(dense(table)[0], chances) and np.array_equal(dense(table)[1], rewards)
    assert table.start.sum() == pytest.approx(1)


def test_a_sparse_table_too_large_to_be_dense():
    table = po.Table(sparse.eye_array(300_000, format="csr")[::-1], np.ones((300_000, 1)))
    assert table.transitions.successor[0] == 299_999


@pytest.mark.parametrize("form", [np.array, lambda chances: sparse.csr_array(chances.reshape(18, 6))])
def test_the_table_is_the_same_on_any_number_of_threads(form, monkeypatch):
    chances, rewards = arrays()
    rewards[[1, 2]] = 0
    options = {"terminal": [1, 2], "allowed": np.arange(18).reshape(6, 3) % 4 > 0}
    alone = po.Table(form(chances), rewards, **options).transitions
    monkeypatch.setenv("PLAYOUT_THREADS", "5")
    monkeypatch.setattr("playout.problems.tables.build._PER_THREAD", 1)
    assert all(map(np.array_equal, alone, po.Table(form(chances), rewards, **options).transitions))
    with pytest.raises(po.PlayoutError, match="state 4, action 1"):
        po.Table(form(changed(chances, (slice(4, 6), 1), 0.5)), rewards)


def test_rounded_probabilities_are_rescaled():
    chances, rewards = arrays()
    assert np.allclose(dense(po.Table(chances.astype("f4"), rewards))[0].sum(2), 1, rtol=0, atol=1e-14)


def test_the_entries_of_forbidden_pairs_are_not_read():
    chances, rewards = arrays()
    allowed = np.ones((6, 3), bool)
    allowed[2, 1], chances[2, 1], rewards[2, 1] = False, np.nan, -np.inf
    assert np.array_equal(np.isnan(dense(po.Table(chances, rewards, allowed=allowed))[1]), ~allowed)


@pytest.mark.parametrize("terminal", [[0], {0}, 0, np.arange(6) == 0, [1, 0, 0, 0, 0, 0]])
def test_entering_a_terminal_state_ends_the_episode(terminal):
    chances, rewards = arrays()
    chances[0] = rewards[0] = 0
    kept, paid, endings = dense(po.Table(chances, rewards, terminal=terminal))
    assert np.allclose(endings[1:], chances[1:, :, 0]) and not kept[..., 0].any()
    assert (endings[0] == 1).all() and (paid[0] == 0).all()


CORRIDOR = np.eye(3)[[[0, 0], [0, 2], [2, 2]]]


@pytest.mark.parametrize("by_next_state", [False, True])
def test_a_reward_in_a_terminal_row_is_refused_and_the_advice_works(by_next_state):
    rewards = np.array([[0.0, 0], [-1, -1], [7, 7]])
    stated = np.repeat(rewards[..., None], 3, axis=2) if by_next_state else rewards
    with pytest.raises(po.PlayoutError, match="State 2 is terminal, so the reward of 7"):
        po.Table(CORRIDOR, stated, terminal=[0, 2])
    rewards += CORRIDOR[:, :, 2] * 7
    rewards[[0, 2]] = 0
    assert po.solve(po.Table(CORRIDOR, rewards, start=1, terminal=[0, 2])).value == pytest.approx(6)


def test_a_reward_that_stands_in_every_row_says_nothing_of_a_terminal_state():
    assert po.solve(po.Table(CORRIDOR, [[-2, -1]] * 3, start=1, terminal=[0, 2])).value == pytest.approx(-1)


def test_transitions_may_be_a_sparse_matrix_for_each_action():
    chances, rewards = arrays()
    matrices = [sparse.csr_array(chances[:, action]) for action in range(3)]
    assert np.allclose(dense(po.Table(matrices, rewards))[0], chances)
    with pytest.raises(po.PlayoutError, match="same shape"):
        po.Table([matrices[0], matrices[1][:5]], rewards)


def test_an_absorbing_state_ends_an_episode_but_not_a_long_run():
    table = po.Table([[[0.5, 0.25, 0.25]], [[0, 1, 0]], [[0, 0, 1]]], [[1], [0], [2]])
    assert dense(table)[2].ravel().tolist() == [0.25, 1, 0]
    assert not dense(po.problem(table, average=True))[2].any()
    assert table.terminal.tolist() == [False, True, False]


def test_rewards_may_depend_on_the_next_state():
    chances, _ = arrays()
    rewards = np.random.default_rng(1).normal(size=chances.shape)
    table = po.Table(chances, rewards)
    assert np.allclose(dense(table)[1], (chances * rewards).sum(2))
    assert np.array_equal(table.outcomes.reward, rewards[chances > 0])


@pytest.mark.parametrize("start", [2, {2: 1.0}, [0, 0, 1, 0, 0, 0]])
def test_forms_of_start(start):
    assert po.Table(*arrays(), start=start).start.tolist() == [0, 0, 1, 0, 0, 0]


def test_outcomes_are_merged_for_solving_and_kept_for_sampling():
    table = po.Table.from_outcomes(
        *zip((0, 1, 0, 0.25, 1, False), (0, 1, 1, 0.5, 3, True), (0, 1, 0, 0.25, 5, False)),
        states=["in", "out"],
        actions="xy",
    )
    chances, rewards, endings = dense(table)
    assert (chances[0, 1, 0], rewards[0, 1], endings[0, 1]) == (0.5, 3, 0.5) and np.isnan(rewards[0, 0])
    assert table.outcomes.reward[:3].tolist() == [1, 3, 5] and table.start.tolist() == [1, 0]


def test_a_frame_of_a_table_reads_back():
    table = po.Table(P, changed(R, 3, 0), terminal=[3], start=1)
    again = po.problem(table.to_frame())
    assert all(np.allclose(one, other) for one, other in zip(dense(table), dense(again)))
    assert np.array_equal(again.start, table.start)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


P, R = arrays()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": changed(P, (4, 1), P[4, 1] * 0.9)}, "state 4, action 1 sum to 0.9"),
        ({"transitions": changed(P, (4, 1), 0)}, "state 4, action 1 sum to 0, .* allowed="),
        ({"transitions": changed(P, (4, 1), [1.5, -0.5, 0, 0, 0, 0])}, "state 4, action 1 include -0.5"),
        ({"transitions": changed(P, (4, 1, 2), np.nan)}, "state 4, action 1 include nan"),
        ({"transitions": changed(P, (4, 1, 2), np.inf)}, "state 4, action 1 include inf"),
        ({"transitions": P.swapaxes(0, 1)}, r"would fit axes=\('action', 'state', 'next_state'\)"),
        ({"transitions": [[1, 0], [1]]}, "rectangular"),
        ({"transitions": np.zeros((0, 0, 0))}, "must have shape"),
        ({"transitions": sparse.csr_matrix(([1.0] * 18, [9] * 18, range(19)), (18, 6))}, "outside 0 to 5"),
        ({"rewards": changed(R, (5, 2), np.nan)}, "reward of state 5, action 2 is nan"),
        ({"rewards": changed(R, (5, 2), np.inf)}, "allowed="),
        ({"rewards": R.T}, r"\(6, 3\)"),
        ({"allowed": changed(np.ones((6, 3), bool), 3, False)}, "State 3 has no allowed action"),
        ({"allowed": np.full((6, 3), 2)}, "True and False"),
        ({"terminal": [6]}, "terminal names 6"),
        ({"start": [0.5] * 6}, "sum to 3"),
        ({"start": [2, -1, 0, 0, 0, 0]}, "state 1 the probability -1"),
        ({"start": 6}, "does not have"),
        ({"discount": 1.5}, "discount"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.Table(**{"transitions": P, "rewards": R, **options})


def test_importing_table_loads_no_heavy_library():
    code = (
        "import sys, playout; playout.Table; print({'scipy.sparse', 'pandas', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_terminal_row_that_is_like_the_others_is_not_read():
    # From 0 a coin leads to the goal 2 or to 1, and from 1 to 0 or to the trap 3.
    chain = np.array([[0, 0.5, 0.5, 0], [0.5, 0, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]])[:, None]
    reaching = po.Table(chain, chain @ [0, 0, 1, 0], terminal=[2, 3], start=0)
    assert po.solve(reaching).value == pytest.approx(2 / 3)
    timed = po.Table(chain, [[3], [0], [3], [0]], terminal=[2, 3], start=0)
    assert po.solve(timed).value == pytest.approx(4)
    with pytest.raises(po.PlayoutError, match="never be paid"):
        po.Table(chain, [[3], [0], [50], [0]], terminal=[2, 3], start=0)


def test_a_goal_worth_as_much_as_another_state_is_refused_where_rewards_are_by_state():
    moves = np.stack([np.eye(3), np.eye(3)[[1, 2, 2]]], axis=1)
    with pytest.raises(po.PlayoutError, match="never be paid"):
        po.Table(moves, [[0, 0], [1, 1], [1, 1]], terminal=[2], discount=0.9)
