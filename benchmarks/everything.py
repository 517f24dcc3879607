"""Every verb on every kind of problem, and all that surrounds the kernels, as Markdown tables. There is no peer.

The parts are `calls`, `commands`, `first_use` and `results`: `python -m benchmarks everything.results` runs one.
"""

import functools
import io
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import playout as po
from benchmarks._models import Compiled, Interpreted, base_stock
from benchmarks.harness import ROOT, best_of, process
from playout.cli.outputs import write_table
from playout.loading import as_policy
from tests.dp.tables import garnet

TINY, LARGE, LARGE_IN_PYTHON = 2_000, 2_000_000, 20_000  # Steps.
DEARER = 100  # A network takes this many times fewer steps, and a search as few simulations.
KINDS = "Compiled", "Table", "Gymnasium", "Interpreted"

_scratch = tempfile.TemporaryDirectory()
FOLDER = Path(_scratch.name)


class Job(NamedTuple):
    call: Any
    command: tuple[Any, ...] = ()


def problem_of(kind, is_large):
    """The problem as Python gives it and as the command line does, and a state to plan from."""
    if kind == "Table":
        transitions, rewards, _ = garnet(10_000 if is_large else 20)
        table = po.Table(transitions, rewards, discount=0.95, time_limit=100)
        table.to_frame().to_csv(path := FOLDER / f"table{is_large}.csv", index=False)
        return table, (path, "--discount", 0.95, "--time-limit", 100), 0
    if kind == "Gymnasium":
        name, state = ("Taxi-v4", 1) if is_large else ("FrozenLake-v1", 0)
        return po.problem(name, discount=0.95), (name, "--discount", 0.95), state
    model_class, longest = (Compiled, 5) if kind == "Compiled" else (Interpreted, 2)
    model = model_class(lead_time=longest if is_large else 1)
    given = f"benchmarks/_models.py:{kind}", "--set", f"lead_time={model.lead_time}"
    return model, given, model.start(None)


@functools.cache
def jobs(kind, is_large):
    """Each verb and method on one problem, by name."""
    problem, given, state = listed, named, _ = problem_of(kind, is_large)
    # Only exact methods and search get its table. The others step the real environment.
    if kind == "Gymnasium":
        problem, given = po.problem(problem, route="step"), (*given, "--set", "route=step")
    steps = (LARGE if kind in KINDS[:2] else LARGE_IN_PYTHON) if is_large else TINY
    few, chance, seeded = steps // DEARER, ("--policy", "random"), ("--steps", steps, "--seed", 0)
    record = functools.partial(po.record, problem, "random", steps=steps, seed=0)
    (log := record()).to_csv(path := FOLDER / f"log{kind}{is_large}.csv", index=False)

    def learn(method, count):
        command = "learn", *given, "--method", method, "--steps", count, "--seed", 0
        return Job(lambda: po.learn(problem, method, steps=count, seed=0), command)

    def predict(method):
        command = "predict", *given, *chance, "--method", method, *seeded
        return Job(lambda: po.predict(problem, "random", method, steps=steps, seed=0), command)

    return {
        "solve": Job(lambda: po.solve(listed), ("solve", *named)),
        "evaluate": Job(
            lambda: po.evaluate(problem, "random", steps=steps, seed=0),
            ("evaluate", *given, *chance, *seeded),
        ),
        "predict, exact": Job(lambda: po.predict(listed, "random"), ("predict", *named, *chance)),
        **{f"predict, {method}": predict(method) for method in ("monte-carlo", "td")},
        **{f"learn, {method}": learn(method, steps) for method in ("q-learning", "sarsa", "monte-carlo")},
        "learn, dqn": learn(
            "dqn", TINY if kind == "Table" else max(few, TINY)
        ),  # A table's states are an input each.
        "plan": Job(
            lambda: po.MCTS(listed, few, seed=0).search(state), ("plan", *named, "--simulations", few)
        ),
        "record": Job(record),
        "log": Job(lambda: po.evaluate_log(log, "random"), ("log", path, *chance)),
        "compare": Job(
            lambda: po.compare(
                problem, ["random", po.QLearning()], seeds=2, train_steps=steps, steps=steps, seed=0
            ),
            (
                "compare",
                *given,
                *chance,
                "--method",
                "q-learning",
                "--seeds",
                2,
                "--train-steps",
                steps,
                *seeded,
            ),
        ),
        "check": Job(lambda: po.check(problem), ("check", *given)),
    }


def show(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def figure(seconds):
    scale, unit = (1, "s") if seconds >= 0.995 else (1e3, "ms") if seconds >= 0.995e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def launch(*arguments, repeats=1, **variables):
    return process(sys.executable, "-m", "playout", *arguments, repeats=repeats, **variables)


def matrix(title, seconds, names):
    """A row for each job, and for each kind of problem what `seconds(job, is_large)` gives at both sizes."""

    def cell(name, kind):
        return "; ".join(figure(seconds(jobs(kind, is_large)[name], is_large)) for is_large in (False, True))

    show([f"{title}: tiny; large", *KINDS], ([name, *(cell(name, kind) for kind in KINDS)] for name in names))


def commanded():
    return [name for name, job in jobs("Compiled", False).items() if job.command]


def calls():
    """Calls in a process that has made them before. Each prints its result, for which a learner is scored."""

    def seconds(job, is_large):
        first = best_of(lambda: repr(job.call()), 1)[0]
        return first if is_large and first > 2 else min(first, best_of(lambda: repr(job.call()), 1)[0])

    matrix("Calls", seconds, jobs("Compiled", False))


def commands():
    """Whole processes, with a warm cache if `calls` has run."""
    launch(*jobs("Compiled", True)["solve"].command)  # The large model's states have a shape of their own.
    matrix("Commands", lambda job, is_large: launch(*job.command, repeats=2 - is_large).seconds, commanded())


def first_use():
    """Tiny commands, each with an empty cache. Other kinds of problem share most of the compiled one's kernels."""

    def cell(name, kind):
        if kind != "Compiled" and name not in ("solve", "learn, q-learning"):
            return ""
        return figure(
            launch(*jobs(kind, False)[name].command, PLAYOUT_CACHE=tempfile.mkdtemp(dir=FOLDER)).seconds
        )

    show(["Empty cache", *KINDS], ([name, *(cell(name, kind) for kind in KINDS)] for name in commanded()))


def results():
    """What surrounds the kernels, on 220,000 states and a log of 2 million rows."""
    show(
        ["Around the kernels", "Time"],
        ([name, "; ".join(map(figure, times))] for name, *times in _surroundings()),
    )


def _surroundings():
    def once(work, *arguments, repeats=2):
        return best_of(lambda: work(*arguments), repeats)[0]

    def each(ask):
        """The time of one call, over states that it has seldom met."""
        some = random.sample(states, 3000)
        return once(lambda: list(map(ask, some)), repeats=1) / len(some)

    imports = "pass", "import playout", "from playout import solve"
    yield (
        "Python; importing `playout`; `solve`",
        *(process(sys.executable, "-c", c, repeats=3).seconds for c in imports),
    )
    yield "`playout solve` after an edit to the model", min(_solve_edited() for _ in range(3))

    model = Compiled(lead_time=5)
    best, run = po.solve(model), po.learn(model, po.QLearning(), steps=LARGE, seed=0)
    yield "Printing a solution; `--json`", once(repr, best), once(lambda: json.dumps(best.to_dict()))
    yield (
        "`values.states`; a run's `policy`",
        once(getattr, best.values, "states", repeats=1),
        once(run.learner.policy),
    )
    yield "`to_frame` of a solution; of its `q`", once(best.to_frame), once(best.q.to_frame)

    states = best.values.states
    yield "`values[state]`; `q[state, action]`", each(lambda s: best.values[s]), each(lambda s: best.q[s, 0])
    network = po.learn(model, po.DQN(), steps=TINY, seed=0).policy
    for name, policy in (
        ("table", best.policy),
        ("network", network),
        ("rule", as_policy(base_stock, po.prepare(model))),
    ):
        policy(states[0])
        asks = policy, policy.probabilities, policy.predict
        yield f"A {name}'s `policy(state)`; `probabilities`; `predict`", *map(each, asks)

    saved, sheet = FOLDER / "policy.safetensors", FOLDER / "policy.csv"
    yield "`save`; `load`", once(best.policy.save, saved), once(po.load, saved, model)
    yield "`--csv`; `load` from it", once(write_table, best, sheet), once(po.load, sheet, model)
    yield "`evaluate` of a dict, for 10 episodes", once(po.evaluate, model, dict.fromkeys(states, 0), 10)
    log = po.record(model, best.policy, steps=LARGE, seed=0)
    yield "`evaluate_log` of the table", once(po.evaluate_log, log, best.policy)
    page = FOLDER / "report.html"
    yield (
        "`plot` to PNG; `report`",
        once(lambda: po.plot(best).savefig(io.BytesIO())),
        once(po.report, best, page),
    )


def _solve_edited():
    """The example, made small, with a constant that no cache has seen."""
    source = (ROOT / "examples" / "lost_sales.py").read_text().replace("-cost", f"{random.random()} - cost")
    (path := Path(tempfile.mkdtemp(dir=FOLDER), "model.py")).write_text(source)
    return launch("solve", path, "--set", "max_stock=4").seconds


def main():
    calls()
    commands()
    first_use()
    results()
