"""However a log shows its episodes, they are the same episodes, or the error says what to name."""

import numpy as np
import pandas as pd
import pytest

import playout as po


def climbs(count=300):
    """Each climb goes up until it stops, and then pays the square of its height."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(count):
        for height in range(4):
            stops = height == 3 or rng.random() < 0.5
            action, probability = "stop" if stops else "up", 1 if height == 3 else 0.5
            after = -1 if stops else height + 1
            rows.append((episode, height, height, action, probability, stops * height**2, after, stops))
            if stops:
                break
    return pd.DataFrame(
        rows, columns=["episode", "step", "state", "action", "probability", "reward", "next_state", "done"]
    )


LOG = climbs()
POLICY = {0: "up", 1: "up", 2: "up", 3: "stop"}
PATIENTS = LOG.rename(columns={"episode": "patient_id"})
SIDE_BY_SIDE = PATIENTS.sort_values("step", kind="stable")
DAYS = pd.Timestamp("2027-01-10 09:30") + pd.to_timedelta(LOG.step * 11, "D")


def only(log, columns, **more):
    return log[["state", "action", "probability", "reward", *columns.split()]].assign(**more)


def shuffled(log):
    return log.sample(frac=1, random_state=0)


def assert_is_the_climbs(log, **options):
    result = po.evaluate_log(log, POLICY, discount=0.5, **options)
    assert result.episodes == 300 and result.estimates["weighted"] == pytest.approx(9 * 0.5**3)
    assert result.logged == pytest.approx((LOG.reward * 0.5**LOG.step).sum() / 300)


@pytest.mark.parametrize(
    "log",
    [
        shuffled(LOG).rename(columns={"episode": "Trajectory ID"}),
        LOG.rename(columns={"episode": "eps_id", "step": "t", "done": "dones"}),
        only(LOG, "done"),
        only(LOG, "step"),
        only(LOG, "", **{"Done?": LOG.done}),
        only(LOG, "done", tags=[{"a"}] * len(LOG)),
        only(LOG, "", not_done=~LOG.done),
        only(LOG, "", is_first=LOG.step == 0),
        only(SIDE_BY_SIDE, "patient_id", episode_starts=SIDE_BY_SIDE.step == 0),
        only(LOG, "done", ward=LOG.episode % 5, weight=np.linspace(50, 90, len(LOG)).round(1)),
        shuffled(only(LOG, "episode", step_index=LOG.step)),
        only(LOG, "step done next_state"),
        only(LOG, "", terminals=1.0 * LOG.done),
        only(LOG, "", terminated=LOG.done & (LOG.step < 3), truncated=LOG.step == 3),
        only(LOG, "", Done=np.where(LOG.done, "x", "")),
        only(LOG, "done", user_id=LOG.episode // 7),
        only(LOG, "episode", terminal=np.where(LOG.step, "A", "F")),
        shuffled(PATIENTS),
        only(SIDE_BY_SIDE, "patient_id done"),
        only(SIDE_BY_SIDE, "patient_id next_state"),
        only(LOG, "episode", time=np.random.default_rng(0).exponential(size=len(LOG))),
        only(LOG, "episode done", time=3 - LOG.step),
        only(
            LOG,
            "episode",
            timestamp=[f"{(22 + step + n % 2) % 24}:30" for n, step in zip(LOG.episode, LOG.step)],
        ),
        only(LOG, "episode", timestamp=DAYS.dt.strftime("%Y-%m-01")),
        shuffled(only(LOG, "episode", time=DAYS)),
        shuffled(
            only(LOG, "episode", step=pd.Categorical.from_codes(LOG.step, ["z", "y", "a", "b"], ordered=True))
        ),
    ],
)
def test_the_episodes_are_found(log):
    assert_is_the_climbs(log)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%d-%b-%y", "%Y-%m-%dT%H:%MZ"]
)
def test_local_dates_order_the_rows(tmp_path, form):
    shuffled(only(LOG, "episode", timestamp=DAYS.dt.strftime(form))).to_csv(tmp_path / "log.csv", index=False)
    assert_is_the_climbs(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (only(LOG, "next_state"), "'next_state'.*episodes go on.*episode="),
        (only(LOG, "", done=False), "'done'.*episodes go on.*episode="),
        (only(SIDE_BY_SIDE, "step done"), "one episode after another.*episode="),
        (only(shuffled(LOG), "step"), "one episode after another"),
        (only(shuffled(LOG), "done next_state"), "next row has another state.*episode="),
        (only(PATIENTS, "patient_id"), "episode='patient_id'"),
        (only(LOG, "done", customer=np.arange(len(LOG)) % 5), "'customer' changes within"),
        (only(LOG, "episode", time=3 - LOG.step, Other=0).pipe(shuffled), "step='time'"),
        (only(LOG, "episode", date=DAYS)[::-1], "step='date'"),
        (only(LOG, "episode", timestamp=DAYS.dt.strftime("%Y-%m-01"))[::-1], "either could come first"),
        (
            only(LOG, "episode", timestamp=[f"{4 - step}/{step + 1}/2027" for step in LOG.step]),
            "day or the month",
        ),
        (
            only(LOG, "episode", timestamp=np.where(LOG.step, "1/13/2027", "13/1/2026")),
            "some dates have the day",
        ),
        (only(LOG, "episode step").drop(LOG.index[LOG.step == 3][0] - 1), "step after this one is missing"),
        (LOG.drop(LOG.index[LOG.step == 3][0] - 1), "no row is missing"),
        (LOG.assign(episode=np.where(LOG.step == 3, "C", "c") + LOG.episode.astype(str)), "'episode'.*alike"),
    ],
)
def test_what_cannot_be_told_is_refused(log, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.evaluate_log(log, POLICY)


@pytest.mark.parametrize(
    "log, message",
    [
        (only(LOG, ""), "changes the next row's state"),
        (only(LOG, "", mrn=LOG.episode, stage=LOG.step), "changes the next row's state"),
        (only(SIDE_BY_SIDE, "", ticket_id=SIDE_BY_SIDE.patient_id), "episode='ticket_id'"),
        (only(SIDE_BY_SIDE, "done", mrn=SIDE_BY_SIDE.patient_id), "episode='mrn'"),
        (only(PATIENTS, "patient_id done")[::-1], "run backwards"),
    ],
)
def test_the_values_give_episodes_away_under_any_names(log, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.evaluate_log(log, POLICY)


@pytest.mark.parametrize("order", ["day", "action", "state", "store_id", "reward"])
def test_sorted_or_drifting_decisions_are_no_episodes(order):
    rng, day = np.random.default_rng(0), np.linspace(0.1, 0.9, 50_000)
    state = rng.random(len(day)) < day
    chance = 0.1 + 0.5 * day + 0.3 * state
    action = rng.random(len(day)) < chance
    log = pd.DataFrame(
        {"day": day, "store_id": (day * 9).astype(int), "state": 1 * state, "action": 1 * action}
    ).assign(probability=np.where(action, chance, 1 - chance), reward=1 * action)
    result = po.evaluate_log(log.sort_values(order, kind="stable"), {0: 1, 1: 1})
    assert result.episodes == len(log) and result.mean == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name, goes_on, ends", [("Done?", "no", "yes"), ("not_done", "1", "0")])
def test_a_table_ends_by_such_flags_too(tmp_path, name, goes_on, ends):
    path = tmp_path / "table.csv"
    path.write_text(
        f"state,action,next_state,probability,reward,{name}\na,go,a,0.5,$2.00,{goes_on}\na,go,a,0.5, $-  ,{ends}\n"
    )
    assert po.solve(po.problem(path, discount=0.9)).value == pytest.approx(1 / (1 - 0.45))


def test_a_column_that_is_named_is_obeyed():
    assert_is_the_climbs(shuffled(only(LOG, "episode", time=LOG.step / 7)), step="time")
    assert_is_the_climbs(only(LOG, "episode", step=LOG.step + (LOG.step == 3)), step="step")


def test_single_decisions_stay_single():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"state": rng.integers(3, size=3000), "action": rng.integers(2, size=3000)})
    log = log.assign(
        probability=0.5, reward=log.action, user_id=rng.integers(500, size=3000), step=range(3000)
    )
    for form in log, log.assign(done=True), log.assign(step=0):
        assert po.evaluate_log(form, "random").episodes == 3000


def test_a_table_needs_only_transitions():
    table = po.Table.from_log(shuffled(only(LOG, "next_state done")), 0.5, min_visits=1)
    assert po.solve(table).values[0] == pytest.approx(9 * 0.5**3)
