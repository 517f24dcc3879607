"""Saving a run as it goes, so that the same call resumes it exactly."""

from __future__ import annotations

import json
import math
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.stored_settings import later_options, learner_settings, objective_settings
from playout.io import storage
from playout.parallel.interrupts import DeferredInterrupt
from playout.policies.function import FunctionPolicy
from playout.problems.identity.version_1 import former_function_digest, former_identity
from playout.results import plain
from playout.runtime.codec import Boxed, Codec, Overflowing, Packed, codec_from_description
from playout.training.snapshot import CLOCK_AND_CURVE, TIME_BUDGET, Fields, read_fields, restore_fields
from playout.util.files import HeldOpen, PathLike, move_over, newer_copy

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.training.learner import Learner


class Checkpoint:
    """One file: whose run it is (`identity`), and the learner's state."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.target = self.path.resolve()
        # All that a kill can leave behind.
        self.drafts = self.target.with_name(f".{self.target.name}.saving")
        self.newer = newer_copy(path)
        self.stamp = self._stamp()
        self.header: dict[str, Any] = {}
        self.arrays: dict[str, np.ndarray] = {}
        if self.path.exists() and (self.path.is_dir() or self.path.stat().st_size):
            try:
                stored = storage.read(self._latest(), "checkpoint")
                # The checksum covers the description and the arrays' contents, but not their names.
                listed = stored.metadata.get("arrays", stored.arrays)
                stored.require(set(listed) == stored.arrays.keys(), "an array has the wrong name")
            except PlayoutError as error:
                raise PlayoutError(
                    f"{error} It was left as it is: choose another path for the checkpoint."
                ) from None
            self.header = stored.metadata
            self.arrays = stored.arrays
        with self._drafting():  # Refuse now a folder that cannot be written.
            pass

    @property
    def seed(self) -> int | None:
        """The saved run's seed, for a call that gives none."""
        return self.header["identity"]["seed"] if self.header else None

    def admit(self, task: Task, same_problem: bool) -> None:
        """Refuse another problem's file, and make `task` ready to go on from this one. It comes before `resume`."""
        if self.header:
            self._refuse_other_problem(task, same_problem)
            if self.header["state"]["codec"]:
                task.encode_like(codec_from_description(self.header["state"]["codec"]))

    def resume(self, learner: Learner, budget: dict[str, Any]) -> None:
        """Bring a new learner to where the file left off, if there is one. Another run's file is refused."""
        task = learner.task
        identity = {
            f"the problem's {name}": value for name, value in objective_settings(task.objective).items()
        }
        identity |= {"problem": task.fingerprint, **learner_settings(learner), **budget, "seed": learner.seed}
        self.identity = json.loads(json.dumps(plain(identity)))
        if self.header:
            self._refuse_other(self._saved_identity(learner), later_options(learner.method))
            state = self.header["state"] | self.arrays
            self.arrays = {}
            with storage.Stored(self.path, "checkpoint", self.header, {}).checking():
                if state["codec"]:
                    _relearn(task.codec, state["codec"])
                restore_fields(learner, _common_fields(learner), state)
                learner.restore(state)

    def save(self, learner: Learner) -> None:
        codec = learner.task.codec
        state = learner.state() | read_fields(learner, _common_fields(learner))
        state["codec"] = codec.describe() if isinstance(codec, Packed | Boxed) else None
        arrays = {name: x for name, x in state.items() if isinstance(x, np.ndarray)}
        rest = {name: value for name, value in state.items() if name not in arrays}
        header = {"identity": self.identity, "state": rest, "arrays": list(arrays)}
        with self._drafting() as draft:
            storage.write(draft, "checkpoint", header, arrays)
            self._refuse_shared()
            self._publish(draft)
            self.stamp = self._stamp()

    def _publish(self, draft: Path) -> None:
        try:
            move_over(draft, self.target)
        except HeldOpen:
            move_over(draft, self.newer)
            warnings.warn(
                f"Another program has {self.path} open. Until it is closed, the run is saved in {self.newer}. "
                "Keep the two files together, and the same call resumes from the later one.",
                stacklevel=1,
            )
        else:
            with suppress(OSError):
                self.newer.unlink()

    def _latest(self) -> Path:
        """The file with the last save."""
        is_newer = self.newer.exists() and self.newer.stat().st_mtime_ns >= self.path.stat().st_mtime_ns
        return self.newer if is_newer else self.path

    def _stamp(self) -> tuple[int, int] | None:
        """What changes whenever the file is replaced."""
        with suppress(OSError):
            status = self.target.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _refuse_shared(self, disturbed: bool = False) -> None:
        if disturbed or self._stamp() not in (self.stamp, None):
            raise PlayoutError(
                f"Another run is saving to {self.path} too. Give each run a checkpoint of its own."
            )

    @contextmanager
    def _drafting(self) -> Iterator[Path]:
        try:
            self.drafts.mkdir(exist_ok=True)
            yield self.drafts / "draft"
        except (OSError, PlayoutError) as error:
            cause = error.__cause__ or error
            self._refuse_shared(isinstance(cause, FileNotFoundError) and self.target.parent.is_dir())
            raise PlayoutError(
                f"Cannot write {self.path}: {getattr(cause, 'strerror', None) or cause}."
            ) from error
        finally:
            shutil.rmtree(self.drafts, ignore_errors=True)

    @contextmanager
    def keeping(self, learner: Learner, every: float) -> Iterator[Callable[[], None]]:
        """Yield what to call between slices: it saves when that is due, at the end, and before Ctrl-C takes hold."""
        due = time.monotonic() + every

        def between() -> None:
            nonlocal due
            if interrupt.pending or learner.clock.finished or time.monotonic() >= due:
                with interrupt.unhurried():
                    self.save(learner)
                due = time.monotonic() + every

        with DeferredInterrupt() as interrupt:
            yield between

    def _saved_identity(self, learner: Learner) -> dict[str, Any]:
        """The file's identity, with today's digests for the problem and for functions that it knows by former ones."""
        task = learner.task
        saved = self.header["identity"] | {"problem": task.fingerprint}
        behavior = getattr(learner.method, "behavior", None)
        functions = {
            "behavior": behavior.portable() if isinstance(behavior, FunctionPolicy) else behavior,
            "the digest of features": getattr(task.problem, "features", None),
        }
        for name, function in functions.items():
            is_doubted = callable(function) and saved.get(name) != self.identity.get(name)
            if is_doubted and saved.get(name) == former_function_digest(function, task):
                saved[name] = self.identity[name]
        return saved

    def _refuse_other_problem(self, task: Task, same_problem: bool) -> None:
        saved = self.header["identity"]["problem"]
        identity = task.identity
        if saved != identity.digest:
            identity = former_identity(task)
        if saved != identity.digest:
            raise self._another_run("the problem, its code or its parameters differ")
        if identity.unseen and not same_problem:
            raise PlayoutError(
                f"playout cannot tell whether {self.path} was saved for this same problem, because it has no "
                f"record of {', '.join(identity.unseen[:5])}. If nothing has changed, add same_problem=True "
                "(--same-problem) to resume it. Otherwise choose another path to start afresh."
            )

    def _refuse_other(self, saved: dict[str, Any], defaults: dict[str, Any]) -> None:
        """Refuse a file with other settings. `defaults` are those of the options that are stored only if changed."""
        defaults = defaults | {"the problem's minimize": False, "start_from": None}
        for name in self.identity | defaults:
            old = saved.get(name, defaults.get(name))
            new = self.identity.get(name, defaults.get(name))
            if old != new:
                raise self._another_run(f"{name} was {old}, and is now {new}")

    def _another_run(self, reason: str) -> PlayoutError:
        return PlayoutError(
            f"{self.path} is the checkpoint of another run: {reason}. "
            "Repeat that call to resume it, or choose another path to start afresh."
        )


def _common_fields(learner: Learner) -> Fields:
    is_timed = learner.clock.max_seconds < math.inf
    return {**CLOCK_AND_CURVE, **TIME_BUDGET} if is_timed else CLOCK_AND_CURVE


def _relearn(codec: Codec, description: dict[str, Any]) -> None:
    """Teach `codec` the strings and boxed states that the saved run had met, with the same encodings."""
    saved = codec_from_description(description)
    assert isinstance(codec, Packed | Boxed) and isinstance(saved, Packed | Boxed)
    if codec.layout and saved.layout:
        old = Packed(saved.layout)
        Packed(codec.layout).adopt(old, np.empty((0, old.width), np.int64))
    if isinstance(codec, Overflowing):
        codec.relearn(description)
    for number, state in getattr(saved, "numbered", {}).items():
        if np.frombuffer(codec.take(state), np.int64)[-1] != number:
            raise PlayoutError("This problem's states are numbered otherwise than in the checkpoint.")
