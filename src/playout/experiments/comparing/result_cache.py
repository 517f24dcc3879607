"""A folder that keeps a comparison's finished runs, each in a file named after all that it depends on."""

import json
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.comparing.trials import Outcome, Trial
from playout.experiments.learn import make_clock
from playout.experiments.scoring.averages import Averages
from playout.experiments.scoring.episodes import GROUP, RUN
from playout.experiments.scoring.totals import Totals
from playout.io import storage
from playout.policies.function import FunctionPolicy
from playout.policies.policy import Policy
from playout.problems.identity.version_1 import former_function_digest, former_identity
from playout.problems.task import Identity, Task
from playout.results import plain
from playout.runtime.cache import digest
from playout.runtime.random import settle_seed
from playout.util.files import PathLike

_RUN, _SEED = "comparison run", "comparison seed"


class ResultCache:
    def __init__(self, folder: PathLike, task: Task) -> None:
        self.folder, self._problem = Path(folder).expanduser(), task.identity
        self._task, self._had_runs = task, any(self.folder.glob("run-*"))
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
        storage.write(path, _SEED, {"seed": (seed := settle_seed(seed))}, {})
        return seed

    def place(self, trial: Trial) -> Path | None:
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
        contest, entry = trial.contest.contents, trial.entry.contents
        task, budget = contest.task, trial.budget
        if entry.learns:
            clock, _ = make_clock(entry.contender, task, None, budget.train_steps)
            with closing(entry.contender.learner(task, clock, 0)) as learner:
                identity: Any = learner.identity(), clock.max_steps, trial.training_seed, trial.keeps_policy
        else:
            identity = fingerprint(entry.contender)
        rules = contest.opponent and fingerprint(contest.opponent), contest.side, contest.start
        scoring = budget.episodes, budget.steps, trial.scoring_seed
        text = json.dumps(plain([problem.digest, vars(task.objective), rules, identity, scoring]))
        return self.folder / f"run-{digest(text)[:32]}.safetensors"

    def keep(self, path: Path, outcome: Outcome) -> None:
        assert outcome.sample is not None
        groups = outcome.sample.groups
        arrays = {name: groups[name] for name in groups.dtype.names or ()}
        arrays |= {f"curve/{name}": column for name, column in outcome.curve.items()}
        arrays["policy"] = np.frombuffer(outcome.saved_policy or b"", np.uint8)
        facts = {"seconds": outcome.seconds, "slack": outcome.sample.slack, "curve": list(outcome.curve)}
        storage.write(path, _RUN, facts, arrays)

    def recall(self, path: Path) -> Outcome | None:
        """The run in the file. One that is missing or damaged is simply run again."""
        with suppress(PlayoutError), (stored := storage.read(path, _RUN)).checking():
            facts, arrays = stored.metadata, stored.arrays
            groups = np.zeros(len(arrays["size"]), GROUP if "powers" in arrays else RUN)
            for name in groups.dtype.names or ():
                groups[name] = arrays[name]
            sample = Totals(groups, facts["slack"]) if groups.dtype == GROUP else Averages(groups)
            curve = {name: arrays[f"curve/{name}"] for name in facts["curve"]}
            return Outcome(sample, facts["seconds"], curve, arrays["policy"].tobytes() or None)
        return None


def _former_fingerprint(policy: Policy) -> str:
    if isinstance(policy, FunctionPolicy):
        return former_function_digest(policy.portable(), policy.task)
    return policy.fingerprint
