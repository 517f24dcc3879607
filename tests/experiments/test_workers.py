"""However the work is spread, the results are the same."""

import functools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent import futures
from pathlib import Path

import pytest

import playout as po
from playout import parallel
from playout.experiments.scoring import contest, runner
from playout.parallel import processes
from playout.parallel.turns import run_in_turns
from tests.cli.running import run
from tests.experiments.models import Coins, Lottery, Race, figures, random_table, stake

CASES = {
    "model": (Lottery(length=3), stake, {"episodes": 5000}),
    "steps": (random_table(1, discount=0.8), "random", {"steps": 200_000}),
    "average": (random_table(1, average=True, time_limit=50), "random", {"steps": 20_000}),
    "game": (Race(), "random", {"opponent": "random", "episodes": 501, "start": (6, 1)}),
}


def scores(**options):
    return [
        figures(po.evaluate(problem, policy, **own, seed=1, **options))
        for problem, policy, own in CASES.values()
    ]


def standings(problem=Lottery(length=3), **options):  # noqa: B008
    entries = {"random": "random", "learned": po.QLearning(), "broken": {}}
    comparison = po.compare(problem, entries, seeds=3, train_steps=500, episodes=100, seed=1, **options)
    learned = comparison.row("learned").policy.to_frame()
    return (
        comparison.to_frame().drop(columns="seconds").to_csv(),
        comparison.curves.to_csv(),
        learned.to_csv(),
    )


@pytest.fixture(scope="module")
def alone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAYOUT_THREADS", "1")
        return scores(), standings()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("threads", ["2", "5"])
def test_threads(alone, threads, monkeypatch):
    monkeypatch.setenv("PLAYOUT_THREADS", threads)
    assert (scores(), standings()) == alone


def test_the_last_jobs_take_turns_on_the_cores():
    busy, seen, slices = set(), [], []

    def job(number, check):
        for _ in range(10):
            busy.add(number)
            seen.append(len(busy))
            time.sleep(0.005)
            slices.append(number)
            busy.remove(number)
            check()

    run_in_turns([functools.partial(job, number) for number in range(3)], 2)
    assert max(seen) == 2 and sorted(slices) == sorted([0, 1, 2] * 10)
    assert 2 in slices[:18]  # It did not wait for another to end.


def test_slices_of_any_size(alone, monkeypatch):
    monkeypatch.setattr(contest, "Pace", lambda first: parallel.Pace(7, seconds=1e-4))
    assert scores() == alone[0]


def test_a_fused_loop(alone, monkeypatch):
    monkeypatch.setattr(runner, "LONG_STEPS", 0)
    assert scores() == alone[0]
    with pytest.raises(po.PlayoutError, match="no action for state 1"):
        po.evaluate(Lottery(length=2), {0: 1})


def test_a_thread_pool(alone):
    with futures.ThreadPoolExecutor(3) as pool:
        assert (scores(executor=pool), standings(executor=pool)) == alone


def test_a_pool_that_breaks(alone):
    class Breaking(futures.ThreadPoolExecutor):
        left = 5

        def submit(self, *call):
            self.left -= 1
            if self.left < 0:
                raise futures.BrokenExecutor
            return super().submit(*call) if self.left % 2 else super().submit(self.fail)

        def fail(self):
            raise futures.BrokenExecutor

    with Breaking() as one, Breaking() as other:
        assert (scores(executor=one), standings(executor=other)) == alone


def test_a_cluster(alone, cluster):
    assert (scores(executor=cluster), standings(executor=cluster)) == alone
    with pytest.raises(po.PlayoutError, match="no action for state 1"):
        po.evaluate(Lottery(length=2), {0: 1}, episodes=4, executor=cluster)


def test_the_command_line_on_a_cluster(cluster):
    arguments = "compare", "gambler", "--policy", "random", "--policy", "optimal", "--seed", "1", "--json"
    here, there = run(*arguments), run(*arguments, "--cluster", cluster.scheduler.address)
    assert [row["mean"] for row in here.json["rows"]] == [row["mean"] for row in there.json["rows"]]


def fatal_once(flag):
    """An environment, unknown to any worker, that kills the first other process to get well into it."""
    home = os.getpid()

    class Fatal(Coins):
        def step(self, action):
            if os.getpid() != home and self.np_random_seed % 20 == 0 and not flag.exists():
                flag.touch()
                os._exit(1)
            return super().step(action)

    return Fatal


def test_a_cluster_survives_the_loss_of_a_worker(cluster, tmp_path):
    lost = po.evaluate(fatal_once(tmp_path / "died"), "random", episodes=200, seed=1, executor=cluster)
    assert figures(lost) == figures(po.evaluate(Coins, "random", episodes=200, seed=1))
    assert (tmp_path / "died").exists()


def dawdling(flag, fatal=False):
    """An environment that is slow at home until a helper process has played a few episodes of it."""
    home = os.getpid()

    class Dawdling(Coins):
        episodes = 0

        def reset(self, **options):
            self.episodes += 1
            if os.getpid() == home:
                time.sleep(0.1 * (not flag.exists()))
            elif self.episodes > 2:
                flag.touch()
                if fatal:
                    os._exit(1)
            return super().reset(**options)

    return Dawdling


@pytest.mark.parametrize("fatal", [True, False])
def test_helper_processes(fatal, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYOUT_THREADS", "1")
    expected = figures(po.evaluate(Coins, "random", episodes=600, seed=1)), standings(Coins)
    monkeypatch.setenv("PLAYOUT_THREADS", "2")
    monkeypatch.setattr(processes, "HELP_AFTER_SECONDS", 0)
    scored = po.evaluate(dawdling(tmp_path / "scored", fatal), "random", episodes=600, seed=1)
    assert figures(scored) == expected[0] and (tmp_path / "scored").exists()
    if not fatal:
        assert standings(dawdling(tmp_path / "compared")) == expected[1] and (tmp_path / "compared").exists()


def test_helper_processes_serve_later_calls_from_any_thread():
    def helper():
        with futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(processes._pool.get, 1, []).result().submit(os.getpid).result()

    assert helper() == helper() != os.getpid()


def test_an_environment_that_cannot_be_sent_is_played_here(monkeypatch):
    monkeypatch.setenv("PLAYOUT_THREADS", "2")
    monkeypatch.setattr(processes, "HELP_AFTER_SECONDS", 0)
    env = Coins()
    env.lock = threading.Lock()
    assert (
        po.evaluate(env, "random", episodes=300, seed=1).mean
        == po.evaluate(Coins, "random", 300, seed=1).mean
    )


def script(text):
    """A program on standard input, with no `__main__` guard."""
    root = Path(__file__).parents[2]
    variables = os.environ | {"PLAYOUT_THREADS": "2", "PYTHONPATH": f"{root / 'src'}{os.pathsep}{root}"}
    process = subprocess.Popen(
        [sys.executable, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
    )
    process.stdin.write(textwrap.dedent(text))
    process.stdin.close()
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
def test_helpers_do_not_outlive_a_killed_parent():
    with script("""
        import os, time
        from playout.parallel import processes

        pool = processes._pool.get(1, [])
        print(pool.submit(os.getpid).result(), flush=True)
        pool.submit(time.sleep, 40).result()
    """) as process:
        assert int(process.stdout.readline()) != process.pid
        process.kill()
        began = time.monotonic()
        process.stdout.read()  # The helper shares this pipe, which closes when it has gone.
        assert time.monotonic() - began < 20


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
def test_ctrl_c_stops_threads_planners_and_helpers():
    with script("""
        import time, playout as po
        from tests.experiments.models import Coins, Lottery, stake

        class Mine(Coins):
            pass

        calls = [
            lambda size: po.evaluate(Lottery(), stake, episodes=size),
            lambda size: po.evaluate(Lottery(length=9), po.MCTS(Lottery(length=9), 2000), episodes=size),
            lambda size: po.compare(Lottery(), [po.QLearning()], train_steps=size, episodes=10),
            lambda size: po.evaluate(Mine, "random", episodes=size),
        ]
        for call in calls:
            call(2)
            try:
                print("began", flush=True)
                call(1e12)
            except KeyboardInterrupt:
                print("stopped", flush=True)
                time.sleep(0.5)
                used = time.process_time()
                time.sleep(0.2)
                print(time.process_time() - used, flush=True)
    """) as process:
        try:
            for _ in range(4):
                assert process.stdout.readline() == "began\n"
                time.sleep(0.6)
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "stopped\n"
                assert float(process.stdout.readline()) < 0.03
            assert process.wait(30) == 0
        finally:
            process.kill()
