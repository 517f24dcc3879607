from dataclasses import dataclass

import numpy as np
import pytest

import playout as po
from playout.loading import policy_from_bytes, policy_to_bytes
from tests.experiments.models import Solo, chain, random_table

TABLE = random_table(3, discount=0.9)
ALLOWED = np.isfinite(np.asarray(po.solve(TABLE).q))


def test_an_array_of_probabilities_is_worth_what_the_same_dict_is():
    shares = ALLOWED / ALLOWED.sum(axis=1, keepdims=True)
    as_dict = {state: dict(enumerate(row)) for state, row in enumerate(shares)}
    values = [po.evaluate(TABLE, policy, exact=True).mean for policy in ("random", shares, as_dict)]
    assert values == pytest.approx([values[0]] * 3, abs=1e-6)


def test_a_policy_needs_no_action_where_none_matters():
    table = chain([[0, 1, 0], [0, 0, 1], [0, 0, 1]], [3.0, 0, 0])
    assert po.evaluate(table, np.array([[1.0], [0], [0]]), episodes=2).mean == 3


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("problem", "policy", "message"),
    [
        (TABLE, np.full((6, 3), 1 / 3), "not allowed"),
        (TABLE, np.full((6, 3), 0.3), "sum to 1"),
        (TABLE, np.zeros((5, 3)), "has 5 rows"),
        (TABLE, np.zeros((6, 2)), "has shape"),
        (TABLE, {0: 7}, "7 is not one of"),
        (TABLE, 5, "A policy is"),
        (TABLE, "nowhere.safetensors", "Cannot read"),
        (Solo(), np.ones(8, int), "not numbered"),
        (Solo(), lambda state: 2, r"test_loading.py:\d+: the policy chose 2, which is not allowed"),
        (Solo(), lambda state, level: 1, "must take the state"),
    ],
)
def test_mistakes(problem, policy, message, exact):
    with pytest.raises(po.PlayoutError, match=message):
        po.evaluate(problem, policy, exact=exact, seed=1)


@dataclass(eq=False)  # So that it is hashed by its identity.
class Dial:
    at: int


class Follow(po.Model):
    actions, discount = range(3), 0.5

    def start(self, rng):
        return Dial(0)

    def step(self, dial, guess, rng):
        return Dial((dial.at + 1) % 3), 1.0 * (guess == dial.at), False


def test_a_state_that_the_caller_changes_is_looked_up_afresh():
    policy, dial = po.solve(Follow()).policy, Dial(0)
    for dial.at in range(3):
        assert policy(dial) == dial.at


def test_a_dataclass_state_goes_into_json_by_its_fields():
    assert po.MCTS(Follow(), 10).search(Dial(2)).to_dict()["state"] == {"at": 2}


def test_a_policys_bytes_are_those_of_a_file_that_loads(tmp_path):
    policy = po.solve("gambler").policy
    data = policy_to_bytes(policy)
    (tmp_path / "written").write_bytes(data)
    policy.save(tmp_path / "saved")
    stakes = [policy(capital) for capital in range(1, 100)]
    for restored in po.load(tmp_path / "written"), policy_from_bytes((tmp_path / "saved").read_bytes()):
        assert [restored(capital) for capital in range(1, 100)] == stakes
    played = [po.evaluate("gambler", each, episodes=50, seed=0) for each in (policy, policy_from_bytes(data))]
    assert played[0].mean == played[1].mean


def test_damaged_bytes_are_refused():
    data = policy_to_bytes(po.solve("gambler").policy)
    for damaged in b"", data[:-1], data[:-1] + bytes([data[-1] ^ 1]):
        with pytest.raises(po.PlayoutError, match="damaged"):
            policy_from_bytes(damaged)


def test_a_function_may_be_named_in_a_script(tmp_path):
    (tmp_path / "rules.py").write_text("def bold(state):\n    return 'gamble'\n")
    assert po.predict("gamble", f"{tmp_path / 'rules.py'}:bold").value == pytest.approx(0.3)


@pytest.mark.parametrize("as_table", [False, True])
def test_a_table_that_was_read_without_its_problem_acts_in_states_that_are_plain_tuples(as_table, tmp_path):
    solution = po.solve(Solo())
    solution.policy.to_csv(tmp_path / "best.csv")
    problem = po.tabulate(Solo()) if as_table else Solo()
    assert po.predict(problem, po.load(tmp_path / "best.csv")).value == pytest.approx(0.9**3)
