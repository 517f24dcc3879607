import dataclasses
import enum
import json
import random
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import playout as po
from tests.cli.running import run
from tests.compiler.first_drafts import Ambulances
from tests.offline.worlds import random_world

WORLD = random_world("", 3, states=4, actions=2)
LOG = pd.DataFrame(WORLD.log(1500, np.random.default_rng(0)))
POLICY = np.array([[0.25, 0.75], [0.25, 0.75], [1, 0], [1, 0]])
ACTIONS = np.array(["wait", "=call"])
WORDY = LOG.assign(
    size=np.where(LOG.state < 2, "small", "big"), odd=LOG.state % 2, action=ACTIONS[LOG.action]
)
WORDY = WORDY.drop(columns="state")
LONG = pd.DataFrame(
    {"size": ["small", "small", "big"], "action": ACTIONS[[0, 1, 0]], "probability": [0.25, 0.75, 1]}
)


def figures(*args, **options):
    result = po.evaluate_log(*args, **options)
    return pytest.approx([result.mean, result.low, result.high, result.estimates["fitted-q"]])


def rule(state, rng):
    return 1 if state < 2 and rng.random() < 0.75 else 0


def wordy_rule(state, rng):
    return "=call" if state.size == "small" and rng.integers(4) else "wait"


def test_every_form_of_policy_gives_the_same_answer():
    expected = figures(LOG, POLICY)
    mapping = {0: {0: 0.25, 1: 0.75}, 1: {0: 0.25, 1: 0.75}, 2: 0, 3: 0}
    wide = pd.DataFrame({"state": range(4), "0": POLICY[:, 0], "1": POLICY[:, 1]})
    for policy in rule, mapping, wide, POLICY.tolist():
        assert figures(LOG, policy).expected == expected
    assert figures(LOG.assign(new=POLICY[LOG.state, LOG.action]), target="New").expected == expected
    for policy in wordy_rule, LONG:
        assert figures(WORDY, policy, state=["odd", "size"]).expected == expected
    assert figures(LOG, "random").expected == figures(LOG, np.full((4, 2), 0.5))


def test_a_solved_policy_that_depends_on_the_step():
    rewards = WORLD.chance * (np.arange(5) < 4)[:, None]
    best = po.solve(po.Table(WORLD.transitions, rewards, WORLD.start, horizon=3))
    result = po.evaluate_log(LOG, best.policy, reward_range=(0, 1))
    assert result.low < best.value < result.high and result.estimates["fitted-q"] == pytest.approx(
        best.value, abs=0.1
    )
    for same in lambda state, step: best.policy(state, step), best.policy.to_frame():
        assert po.evaluate_log(LOG, same).estimates == result.estimates


def test_the_step_is_passed_on():
    target = 1.0 * (LOG.action == LOG.step % 2)
    assert figures(LOG, lambda state, step: step % 2).expected == figures(
        LOG.assign(new=target), target="new"
    )


def test_files_give_what_frames_do(tmp_path):
    columns = WORDY.rename(columns={"reward": "Net Gain"}).to_dict("list")
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    pl.DataFrame(columns).write_ndjson(tmp_path / "log.jsonl")
    (tmp_path / "log.csv").write_text(
        "Export\n\n" + pd.DataFrame(columns).to_csv(sep=";", decimal=",", index=False)
    )
    LONG.to_csv(tmp_path / "new.csv", index=False)
    expected = po.evaluate_log(WORDY, LONG)
    for name in "log.parquet", "log.jsonl", "log.csv":
        found = run(
            "log", tmp_path / name, "--policy", tmp_path / "new.csv", "--reward", "net_gain", "--json"
        ).json
        assert (
            found["estimates"] == pytest.approx(expected.estimates) and found["verdict"] == expected.verdict
        )
        assert found["difference"]["low"] == pytest.approx(expected.difference.low)
    assert po.evaluate_log(pl.DataFrame(columns), LONG, reward="net gain").mean == expected.mean


def test_the_result_prints_and_exports():
    result = po.evaluate_log(LOG, POLICY)
    assert "effective sample size" in repr(result) and "provided that no reward lies outside [0, 1]" in repr(
        result
    )
    assert result.to_frame().set_index("estimate").loc["difference", "low"] == result.difference.low
    assert json.loads(json.dumps(result.to_dict()))["diagnostics"]["probabilities_wrong"] is False


def test_states_with_untried_actions_are_named():
    result = po.evaluate_log(LOG, {0: 0, 1: 0, 2: {0: 0.5, 7: 0.5}, 3: 0})
    assert result.diagnostics.unsupported == {2: 0.5} and result.diagnostics.z < -2
    assert "never tries there: 2 (50%)" in repr(result) and not result.diagnostics.probabilities_wrong


@pytest.mark.parametrize(
    ("probability", "sign"),
    [(LOG.probability / 2, "was taken"), (1.0, "add up to 2"), (1 - LOG.probability, "was taken")],
)
def test_wrong_probabilities_get_no_verdict(probability, sign):
    result = po.evaluate_log(LOG.assign(probability=probability), POLICY)
    assert result.verdict.startswith("no verdict") and sign in repr(result.diagnostics)


def test_wrong_probabilities_show_without_states_but_rounded_ones_pass():
    log = LOG.assign(new=POLICY[LOG.state, LOG.action]).drop(columns="state")
    for wrong in log.probability * 0.9, 1.0:
        assert po.evaluate_log(log.assign(probability=wrong), target="new").verdict.startswith("no verdict")
    assert not po.evaluate_log(LOG.round(2), POLICY).diagnostics.probabilities_wrong


def test_probabilities_are_estimated_only_when_asked():
    log = LOG.drop(columns="probability")
    with pytest.raises(po.PlayoutError, match="estimate_probabilities=True"):
        po.evaluate_log(log, POLICY)
    best = WORLD.toward_best(1.0)
    result = po.evaluate_log(log, best, estimate_probabilities=True, reward_range=(0, 1))
    assert (
        result.low < WORLD.value(best) < result.high and "all that the decisions rested on" in result.verdict
    )


def changed(column, row, value):
    log = LOG.astype({column: object})
    log.loc[row, column] = value
    return log.iloc[::-1]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (changed("reward", 7, None), {}, "row 7, column 'reward'.*missing"),
        (changed("reward", 7, "n/a"), {}, "row 7, column 'reward'.*not a number"),
        (
            changed("reward", 7, 5),
            {"reward_range": (0, 1)},
            r"row 7, column 'reward': the reward 5 is outside",
        ),
        (changed("reward", 7, 50), {"return_range": (0, 3)}, r"row 8, column 'reward'.*returns 5\d"),
        (changed("probability", 7, 0), {}, r"row 7, column 'probability'.*outside \(0, 1\]"),
        (changed("probability", 7, 1.5), {}, "row 7, column 'probability'.*densities"),
        (LOG.assign(probability=np.log(LOG.probability)), {}, "log-probabilities"),
        (changed("step", 7, 0), {}, "row [67], column 'step': duplicate step.*row [67]"),
        (changed("episode", 7, None), {}, "row 7, column 'episode'.*missing"),
        (changed("state", 7, None), {}, "row 7, column 'state'.*missing"),
        (changed("state", 7, 9), {}, "row 7, column 'state'.*states 0 to 3"),
        (changed("state", 7, 9), {"policy": dict.fromkeys(range(4), 0)}, "row 7.*no action for state 9"),
        (LOG.assign(done=LOG.index == 7), {}, "row 7, column 'done'.*later rows"),
        (LOG, {"episode": "episod"}, "Did you mean 'episode'"),
        (LOG.drop(columns="state"), {}, "state="),
        (LOG, {"policy": None}, "target="),
        (LOG, {"policy": np.ones(len(LOG), int)}, "a row for each of the log's 4,500 rows.*target="),
        (LOG, {"policy": POLICY[LOG.state, :, None]}, "a row for each of the log's"),
        (LOG.rename(columns={"reward": "loss"}), {}, "^(?!.*reward=).*cost='loss'"),
        (LOG.assign(cost=1), {}, "both a reward and a cost"),
        (LOG.assign(fee=1), {"reward": "reward", "cost": "fee"}, "not both"),
        (LOG.rename(columns={"reward": "Total cost"}), {"reward": "total_cost"}, "holds costs"),
        (LOG.assign(Reward=0), {}, "2 columns"),
        (LOG, {"policy": POLICY * 0.9}, "sum to 1"),
        (LOG, {"policy": lambda state: "left"}, "None of the policy's actions"),
        (LOG, {"policy": lambda state: 1 // state}, r"test_evaluate.py:\d+: ZeroDivisionError"),
        (LOG, {"policy": lambda state: random.randrange(2)}, "rng"),
        (WORDY, {"policy": LONG.replace(0.75, 0.5)}, "state 'small' sum to 0.75"),
        (WORDY, {"policy": LONG.drop(columns="probability")}, "row 1: state 'small' was already"),
        (WORDY, {"policy": LONG.drop(columns="size").iloc[[0, 2]]}, "no column 'state'"),
        (
            WORDY,
            {"policy": LONG.assign(action=["wait", "=call", "Wait"])},
            "'wait' where the policy has 'Wait'",
        ),
        *(
            (WORDY.assign(action=WORDY.action.mask(WORDY.index == 7, typo)), {"policy": LONG}, "row 7.*alike")
            for typo in ("WAIT", "wait.", "wait ", "\uff57ait")
        ),
        (LOG, {"reward_range": (0, np.inf)}, "finite numbers"),
        (LOG, {"reward_range": (1, 0)}, "lowest, highest"),
        (LOG, {"discount": 2}, "discount"),
    ],
)
def test_bad_input_is_named(log, options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.evaluate_log(log, **{"policy": POLICY, **options})


class Mood(enum.Enum):
    CALM = "c"
    WILD = "w"


class Tack(enum.IntEnum):
    PORT = 3
    STARBOARD = 5


class Boat(NamedTuple):
    mood: Mood
    place: int


class Sailing(po.Model):
    actions, horizon = list(Tack), 3

    def start(self, rng):
        return Boat(Mood.CALM, 0)

    def step(self, boat, tack, rng):
        mood = Mood.WILD if rng.random() < 0.4 else Mood.CALM
        return (
            Boat(mood, boat.place + (tack == Tack.PORT)),
            1.0 * ((boat.mood == Mood.WILD) == (tack == Tack.PORT)),
            False,
        )


def by_mood(boat):
    return Tack.PORT if boat.mood is Mood.WILD else Tack.STARBOARD


def test_what_record_writes_reads_straight_back(tmp_path):
    log, best = po.record(Sailing(), "random", episodes=500, seed=0), po.solve(Sailing()).policy
    log.to_csv(tmp_path / "log.csv")
    best.save(tmp_path / "best.policy")
    as_dict = {Boat(mood, place): by_mood(Boat(mood, place)) for mood in Mood for place in range(3)}
    for source in log, tmp_path / "log.csv":
        for policy in by_mood, as_dict, best, tmp_path / "best.policy":
            assert po.evaluate_log(source, policy).estimates["weighted"] == pytest.approx(3)


def test_a_function_gets_arrays_where_the_log_has_them():
    log = LOG.assign(state=list(np.eye(4)[LOG.state]))
    expected = po.evaluate_log(LOG, lambda state: state % 2).estimates
    assert po.evaluate_log(log, lambda state: state.argmax() % 2).estimates == pytest.approx(expected)


@dataclasses.dataclass
class Place:
    row: int
    column: int


@pytest.mark.parametrize(
    ("dress", "policy"),
    [
        (lambda s: {"at": np.array([s // 2, s % 2]), "gold": 0}, lambda state: state["at"][1]),
        (lambda s: {"even" if s % 2 == 0 else "odd": s // 2}, None),
        (lambda s: np.array([[s // 2, -1], [s % 2, 10]]), lambda state: state[1][0]),
        (lambda s: Place(s // 2, s % 2), lambda state: state.column),
    ],
)
def test_a_function_gets_the_states_shape_from_a_frame_and_from_its_csv(tmp_path, dress, policy):
    log = LOG.assign(state=list(map(dress, LOG.state)))
    log.to_csv(tmp_path / "log.csv")
    for source in log, tmp_path / "log.csv":
        found = figures(source, policy or (lambda state: int("odd" in state)))
        assert found.expected == figures(LOG, lambda state: state % 2)


def test_a_column_per_action_may_differ_in_case_and_stand_beside_remarks():
    wide = pd.DataFrame({"Size": ["small", "big"], "WAIT": [0.25, 1], "=Call": [0.75, 0], "By": ["me", None]})
    assert figures(WORDY, wide, state="size").expected == figures(WORDY, LONG)
    with pytest.raises(po.PlayoutError, match="row 1, column 'WAIT': 'most' is not a number"):
        po.evaluate_log(WORDY, wide.assign(WAIT=[0.25, "most"]), state="size")
    with pytest.raises(po.PlayoutError, match="no column 'state'"):
        po.evaluate_log(WORDY, wide.drop(columns="Size"), state="size")


def test_large_numbers_after_small_ones_keep_every_digit(tmp_path):
    log = LOG.assign(
        episode=LOG.episode + 2**62 * (LOG.episode > 500), step=LOG.step + 2**60 * (LOG.episode > 99)
    )
    log.to_csv(tmp_path / "log.csv")
    pl.DataFrame(log.to_dict("list")).write_parquet(tmp_path / "log.parquet")
    for name in "log.csv", "log.parquet":
        assert figures(tmp_path / name, POLICY).expected == figures(LOG, POLICY)


def test_the_text_none_stands_for_the_action_none():
    log = LOG.assign(action=np.where(LOG.action, "None", "go"))
    for policy in lambda state: None if state % 2 else "go", {0: "go", 1: None, 2: "go", 3: None}:
        assert figures(log, policy).expected == figures(LOG, lambda state: state % 2)


def test_none_in_states_and_actions_survives_a_csv_file(tmp_path):
    problem = po.problem(Ambulances(), horizon=3)
    best, log = po.solve(problem), po.record(problem, "random", episodes=100, seed=0)
    log.to_csv(tmp_path / "log.csv")
    best.policy.to_csv(tmp_path / "best.csv")
    assert po.evaluate(problem, tmp_path / "best.csv", exact=True).mean == pytest.approx(best.value)
    assert figures(tmp_path / "log.csv", tmp_path / "best.csv").expected == figures(log, best.policy)


def test_a_log_that_has_few_of_its_states_and_actions_combinations():
    state = np.arange(200) % 100
    log = {"state": state, "action": state, "probability": 1.0, "reward": state / 100}
    assert po.evaluate_log(log, lambda state: state).estimates["fitted-q"] == pytest.approx(0.495)


def test_digits_match_their_number(tmp_path):
    texts = LOG.astype({"state": str, "action": str})
    texts.to_csv(tmp_path / "log.csv")
    policy = {str(state): dict(zip("01", shares)) for state, shares in enumerate(POLICY)}
    table = pd.DataFrame({"state": range(4), "0": POLICY[:, 0], "1": POLICY[:, 1]})
    assert figures(tmp_path / "log.csv", policy).expected == figures(LOG, POLICY)
    assert figures(texts, table).expected == figures(LOG, POLICY)


def test_durations_order_the_rows_and_a_lack_of_order_is_told():
    timed = (
        LOG.assign(time=pd.to_timedelta(LOG.step, "s")).drop(columns="step").sample(frac=1, random_state=0)
    )
    assert figures(timed, POLICY, step="time").expected == figures(LOG, POLICY)
    assert "order given" in repr(po.evaluate_log(timed.drop(columns="time"), POLICY))
