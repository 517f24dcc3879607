"""A folder that keeps a comparison's finished runs, each in a file named after all that it depends on."""

import inspect
import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.comparing.trials import Outcome, Trial
from playout.experiments.learn import make_clock
from playout.experiments.scoring.averages import Averages
from playout.experiments.scoring.episodes import ALTERNATE, BOTH, GROUP, RUN, sheet_dtype
from playout.experiments.scoring.metrics import ExactMetrics
from playout.experiments.scoring.totals import Totals
from playout.experiments.stored_settings import learner_settings, objective_settings
from playout.io import storage
from playout.policies.function import FunctionPolicy
from playout.policies.policy import Policy
from playout.problems.identity.version_1 import former_function_digest, former_identity
from playout.problems.task import Identity, Task
from playout.results import plain
from playout.runtime.cache import digest
from playout.runtime.random import settle_seed
from playout.stats.estimate import Estimate
from playout.util.files import PathLike

_RUN = "comparison run"
_SEED = "comparison seed"

# Each stored array's name, and the field of the score sheet that it holds. Never change a stored name.
_STORED_COUNTS = {
    "first": "first",
    "size": "size",
    "played": "played",
    "steps": "steps",
    "cut": "truncated",
    "drew": "is_random",
}
_STORED_GROUP = _STORED_COUNTS | {
    "wins": "wins",
    "losses": "losses",
    "powers": "power_sums",
    "origin": "origin",
    "least": "lowest",
    "most": "highest",
    "peak": "remainder",
}
_STORED_RUN = _STORED_COUNTS | {
    "episodes": "episodes",
    "left": "steps_left",
    "rewards": "rewards",
    "lengths": "lengths",
}
_STORED_SIDES = {0: 0, 1: 1, BOTH: -1, ALTERNATE: 2}


class ResultCache:
    """The finished trials of comparisons on one problem."""

    def __init__(self, folder: PathLike, task: Task) -> None:
        self.folder = Path(folder).expanduser()
        self._task = task
        self._problem = task.identity
        self._had_runs = any(self.folder.glob("run-*"))
        if self._problem.unseen:
            warnings.warn(
                f"No run is kept in {folder}, because playout could not tell later whether the problem is the "
                f"same: it cannot see into {', '.join(self._problem.unseen[:5])}.",
                stacklevel=3,
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PlayoutError(
                f"checkpoint must be a folder, and {folder} cannot be one: {error.strerror}."
            ) from error

    @cached_property
    def _former(self) -> Identity:
        return former_identity(self._task)

    def settle_seed(self, seed: int | None) -> int:
        """The user's seed, or else the one last used here."""
        path = self.folder / "seed.safetensors"
        if seed is None and path.exists():
            seed = storage.read(path, _SEED).metadata.get("seed")
        seed = settle_seed(seed)
        storage.write(path, _SEED, {"seed": seed}, {})
        return seed

    def path_for(self, trial: Trial) -> Path | None:
        """The trial's file, or None if it cannot be told whether a later trial is the same."""
        if self._problem.unseen:
            return None
        try:
            path = self._path(trial, self._problem, lambda policy: policy.fingerprint)
            if self._had_runs and not (path.exists() or self._former.unseen):
                former = self._path(trial, self._former, _former_fingerprint)
                return former if former.exists() else path
            return path
        except Exception:  # If the entry is at fault, its run says so.
            return None

    def _path(self, trial: Trial, problem: Identity, fingerprint: Callable[[Policy], str]) -> Path:
        """The file that is named by the digest of these settings. Their order and form are part of the format."""
        contest = trial.contest.contents
        entry = trial.entry.contents
        task = contest.task
        budget = trial.budget
        if entry.learns:
            clock, _ = make_clock(entry.contender, task, None, budget.train_steps)
            with closing(entry.contender.learner(task, clock, 0)) as learner:
                identity: Any = (
                    learner_settings(learner),
                    clock.max_steps,
                    trial.training_seed,
                    trial.keeps_policy,
                )
        else:
            identity = fingerprint(entry.contender)
        rules = contest.opponent and fingerprint(contest.opponent), _STORED_SIDES[contest.side], contest.start
        scoring = budget.episodes, budget.steps, trial.scoring_seed, *(["exact"] if trial.exact else [])
        text = json.dumps(
            plain([problem.digest, objective_settings(task.objective), rules, identity, scoring])
        )
        return self.folder / f"run-{digest(text)[:32]}.safetensors"

    def write(self, path: Path, outcome: Outcome) -> None:
        arrays = self._sample_arrays(outcome.sample) if outcome.sample else _exact_arrays(outcome.exact)
        arrays |= {f"curve/{name}": column for name, column in outcome.curve.items()}
        arrays["policy"] = np.frombuffer(outcome.saved_policy or b"", np.uint8)
        facts = {
            "seconds": outcome.seconds,
            "slack": outcome.sample.error_allowance if outcome.sample else 0.0,
            "curve": list(outcome.curve),
        }
        storage.write(path, _RUN, facts, arrays)

    def _sample_arrays(self, sample: Totals | Averages) -> dict[str, np.ndarray]:
        groups = sample.groups
        fields = _STORED_GROUP if isinstance(sample, Totals) else _STORED_RUN
        arrays = {stored: groups[field] for stored, field in fields.items()}
        for number, name in enumerate(self._task.metric_names):
            metric = groups["metrics"][name]
            arrays |= {f"metric/{number}/{stored}": metric[field] for stored, field in fields.items()}
        return arrays

    def read(self, path: Path) -> Outcome | None:
        """The run in the file. One that is missing or damaged is simply run again."""
        with suppress(PlayoutError), (stored := storage.read(path, _RUN)).checking():
            facts = stored.metadata
            arrays = stored.arrays
            metric_names = self._task.metric_names
            curve = {name: arrays[f"curve/{name}"] for name in facts["curve"]}
            outcome = Outcome(None, facts["seconds"], curve, arrays["policy"].tobytes() or None)
            if "exact" in arrays:
                outcome.exact = _exact_from(arrays["exact"], metric_names)
                return outcome
            is_totals = "powers" in arrays
            groups = np.zeros(len(arrays["size"]), sheet_dtype(GROUP if is_totals else RUN, metric_names))
            for name, field in (_STORED_GROUP if is_totals else _STORED_RUN).items():
                groups[field] = arrays[name]
                for number, metric in enumerate(metric_names):
                    groups["metrics"][metric][field] = arrays[f"metric/{number}/{name}"]
            outcome.sample = Totals(groups, facts["slack"]) if is_totals else Averages(groups)
            return outcome
        return None


def _exact_arrays(score: Estimate | None) -> dict[str, np.ndarray]:
    """A row for an exact score, and one for each of its metrics."""
    assert score is not None
    rows = [(each.mean, each.low, each.high, each.truncated) for each in (score, *score.metrics.values())]
    return {"exact": np.array(rows, float)}


def _exact_from(rows: np.ndarray, metric_names: Sequence[str]) -> Estimate:
    score, *metrics = (
        Estimate(mean, low, high, 1.0, standard_error=0.0, truncated=truncated, exact=True)
        for mean, low, high, truncated in rows.tolist()
    )
    if metrics:
        score.metrics = ExactMetrics(metric_names, dict(zip(metric_names, metrics)).__getitem__)
    return score


def _former_fingerprint(policy: Policy) -> str:
    """The fingerprint that release 0.1 gave the policy, whose digests of problems and functions were others."""
    from playout.mcts.planner import MCTS

    if isinstance(policy, MCTS):
        bound = policy._bound_settings
        leaf_value = policy.settings.leaf_value
        leaf = bound.leaf and bound.leaf.fingerprint
        if inspect.isroutine(leaf_value):
            leaf = former_function_digest(leaf_value, policy.task)
        return policy._digest(former_identity(policy.task).digest, _former_fingerprint(bound.rollout), leaf)
    if isinstance(policy, FunctionPolicy):
        return former_function_digest(policy.portable(), policy.task)
    return policy.fingerprint
