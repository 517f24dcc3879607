"""States that grow and shrink, long ints, mixed actions and rules that call a policy, against the interpreter."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np
import pytest

import playout as po
from playout.compiler.passes.wording import in_users_words
from playout.errors import InterpretedWarning
from playout.problems.load import prepare
from playout.runtime.layout import Group, Growing, LongInt, Number, Text, from_description
from tests.compiler.test_program import counter, interpreted


class Desk(NamedTuple):
    jobs: tuple
    served: frozenset


class Helpdesk(po.Model):
    actions = ["rest", ("serve", 0), ("serve", 1), 2]
    horizon = 4

    def start(self, rng):
        return Desk((), frozenset())

    def places(self, desk):
        if not desk.jobs:
            return []
        return list(range(len(desk.jobs)))

    def allowed(self, desk, action):
        return not isinstance(action, tuple) or action[1] in self.places(desk)

    def step(self, desk, action, rng):
        if action == "rest":
            return desk, 0.25, False
        if isinstance(action, int):
            return desk._replace(jobs=desk.jobs + (rng.choice(["fax", "web"]),) * action), 0, False
        _, i = action
        served = desk.served | {desk.jobs[i]}
        return Desk(desk.jobs[:i] + desk.jobs[i + 1 :], served), len(served), False


class Tosses(po.Model):
    actions = [0.3, 0.6]
    horizon = 5

    def start(self, rng):
        return ""

    def step(self, history, bias, rng):
        history += "H" if rng.random() < bias else "T"
        return history[-3:], history.endswith("HT") + history.count("TT"), False


class Ring(po.Model):
    actions = [1, 62]
    horizon = 5

    def start(self, rng):
        return 3

    def step(self, bits, by, rng):
        bits = (bits << by | bits >> 64 - by) & 0xFFFFFFFFFFFFFFFF
        return bits, (bits >> 63) + bits.bit_length() / 64, False


class Lanes(po.Model):
    actions = [0, 1]
    horizon = 4

    def start(self, rng):
        return deque(), [], set()

    def step(self, state, lane, rng):
        waiting, gone, seen = state
        waiting.append((lane, int(rng.integers(2))))
        if lane and len(waiting) > 1:
            gone.append(waiting.popleft()[1])
            seen.add(len(gone) - gone[-1])
        return (waiting, gone, seen), sum(seen) - len(waiting), False


class Bins(po.Model):
    actions = ["bolt", "nut"]
    horizon = 4

    def start(self, rng):
        return Counter()

    def step(self, stock, part, rng):
        stock[part] += int(rng.integers(2))
        return stock, stock["bolt"] * stock["nut"], False


def best_by_search(model, state, steps):
    """The optimal value by plain recursion, for a model that draws nothing."""
    outcomes = [model.step(state, action, None) for action in model.actions] if steps else []
    return max((reward + best_by_search(model, after, steps - 1) for after, reward, _ in outcomes), default=0)


@pytest.mark.parametrize(
    "model", [Helpdesk(), Tosses(), Ring(), Lanes(), Bins()], ids=lambda m: type(m).__name__
)
def test_it_compiles_solves_as_the_interpreter_does_and_is_stored(model, monkeypatch, tmp_path):
    assert prepare(model).route == "compiled"
    ours, theirs = po.solve(model), po.solve(interpreted(model, monkeypatch))
    assert ours.values.states == theirs.values.states
    assert ours.value == pytest.approx(theirs.value)
    ours.policy.save(tmp_path / "best.policy")
    loaded = po.load(tmp_path / "best.policy")
    assert po.evaluate(model, loaded, exact=True).mean == pytest.approx(ours.value)


@pytest.mark.parametrize("model", [Helpdesk(), Tosses(), Ring()], ids=lambda m: type(m).__name__)
def test_a_policy_is_read_back_from_csv(model, tmp_path):
    best = po.solve(model)
    best.policy.save(tmp_path / "best.csv")
    assert po.evaluate(model, tmp_path / "best.csv", exact=True).mean == pytest.approx(best.value)


def test_bit_63_is_pythons():
    assert po.solve(Ring()).value == pytest.approx(best_by_search(Ring(), 3, 5))


def test_a_state_that_outgrows_its_room_is_kept_whole():
    model = counter(lambda self, row, a, rng: ((*row, 1), len(row), False), (), horizon=600, actions=[0])
    with pytest.warns(InterpretedWarning, match="room for"):
        assert po.solve(model).value == sum(range(600))


def test_equal_sets_have_equal_words_and_layouts_are_described():
    layout = Group([Growing(Group([Number(int), Text()]), 4, frozenset), LongInt()])
    items = [(3, "b"), (-1, "a"), (3, "a")]
    words = layout.pack((items, -(2**100)))
    assert words == layout.pack((items[::-1], -(2**100)))
    assert from_description(layout.describe()).unpack(words) == (frozenset(items), -(2**100))


def test_a_rule_may_choose_among_mixed_actions():
    def rule(desk):
        return ("serve", 0) if desk.jobs else 2

    # It orders two jobs of one sort, serves each for 1, and orders again.
    assert po.evaluate(Helpdesk(), rule, exact=True).mean == pytest.approx(2)


def test_a_rule_may_call_a_solved_policy():
    best = po.solve(Tosses())
    same = po.evaluate(Tosses(), lambda history, step: best.policy(history, step), exact=True)
    assert same.mean == pytest.approx(best.value)

    def opposite(history, step):
        return 0.3 if best.policy(history, step=step) == 0.6 else 0.6

    assert po.evaluate(Tosses(), opposite, exact=True).mean < best.value


def test_a_variable_that_holds_an_empty_list_is_never_taken_for_two_lists():
    def nothing():
        return []

    def step(self, n, action, rng):
        empty = nothing()
        chosen = empty if n < 5 else [n]
        chosen.append(1)
        return n, len(empty), False

    with pytest.warns(InterpretedWarning, match="empty list"):
        assert po.solve(counter(step)).value == 3


def test_parts_of_different_dimensions_are_stacked():
    def step(self, grid, action, rng):
        row = [action, 2]
        return (
            np.vstack([grid[1:], row]),
            np.vstack([np.array([row, row]), grid[0]]).sum() + np.diff(grid[1], prepend=1)[0],
            False,
        )

    model = counter(step, np.zeros((2, 2), int))
    assert po.solve(model).value == best_by_search(model, np.zeros((2, 2), int), 3)


def test_a_loop_that_only_adds_may_go_through_a_set():
    def step(self, held, action, rng):
        total = 0
        for n in held:
            if n > 1:
                total += n / 2
        return held ^ {action + 2, 8 * len(held)}, total + (total != 1) * ((1 << 70) + 5) % 2**64, False

    model = counter(step, frozenset([3]))
    assert po.solve(model).value == best_by_search(model, frozenset([3]), 3)


def test_a_reason_is_given_in_pythons_words():
    reason = "a value is sometimes list(UniTuple(int64 x 2))<iv=None> and sometimes Symbol(str)"
    assert in_users_words(reason) == (
        "a value is sometimes list[tuple[int x 2]] and sometimes str; give each kind of value a variable of its own."
    )
