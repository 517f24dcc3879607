"""One run of deep Q-learning: the kernels' slices, and what happens in Python between them."""

from __future__ import annotations

import dataclasses
import gc
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dqn.acting import Explorer, fading_steps, practise
from playout.dqn.discount import FIRST_DISCOUNT
from playout.dqn.divergence import check_values, value_bound
from playout.dqn.evaluation import Selection
from playout.dqn.history import History
from playout.dqn.method import DQN, REPORTS
from playout.dqn.normalization import Scaling
from playout.dqn.replay import make_replay, stack_depth
from playout.dqn.update import Trainer
from playout.errors import PlayoutError
from playout.networks.actor import NetworkActor
from playout.networks.architecture import Architecture
from playout.networks.features import Features, feature_function, features_of, with_precision
from playout.networks.policy import NetworkPolicy, NetworkQ
from playout.parallel import SLICE_SECONDS, run
from playout.problems.identity.description import function_digest
from playout.training.learner import Learner
from playout.training.schedules import ramp_at
from playout.training.snapshot import refill, snapshot
from playout.training.world import World

if TYPE_CHECKING:
    from playout.networks.network import Weights
    from playout.problems.task import Task
    from playout.training.clock import Clock

_WARMUP, _STEPS_PER_REPORT = 1000, 500
_SETTLED = 0.75  # The progress after which the scales stay as they are.


class DQNLearner(Learner):
    method: DQN
    first_slice = 4

    def __init__(self, method: DQN, task: Task, clock: Clock, seed: int) -> None:
        if task.is_game:
            raise PlayoutError(
                f"{task.name} is a game, and DQN learns for one player. Use po.MCTS or po.solve."
            )
        super().__init__(method, task, clock, seed)
        features = features_of(task)
        if method.normalize:  # The user's own network was written for the state's shape, so that stays.
            features = with_precision(features, task, may_add_inputs=method.network is None)
        self._build(features)

    def _build(self, features: Features) -> None:
        """Make the network, the replay and the rest, for these inputs."""
        method, task, clock, seed = self.method, self.task, self.clock, self.seed
        objective = task.objective
        discount = _discount(method, task)
        warmup = min(_WARMUP, clock.max_steps // 10) if method.warmup is None else method.warmup
        self.design = Architecture.of(method, features, len(task.actions), seed)
        if method.learning_rate is None:
            self.method = method = dataclasses.replace(method, learning_rate=self.design.learning_rate)
        rows = method.batch_size if method.buffer_size else 2 * method.train_every
        self.design.check_room(rows, "batch_size" if method.buffer_size else "train_every")
        reader = features.reader(task.codec, feature_function(task), task)
        stack = stack_depth(task, features, reader)
        self.world = World(task, seed)
        mask_width = len(task.actions) * self.world.sim.has_mask
        self.replay = make_replay(method, features, stack, mask_width, clock.max_steps, warmup)

        self.network = self.design.build(rows, seed)
        self.network.clip = method.max_gradient_norm or math.inf
        if method.normalize and features.brightest:
            self.network.scale[:] = 1 / features.brightest
        self.trainer = Trainer(method, discount, self.replay, self.network, seed)
        self.chooser = NetworkActor(self.network, reader(self.world.sim), features.horizon)
        # A discounted model that never ends starts again once the rest is negligible, or its start is seen only once.
        limit = objective.time_limit or (task.can_set_state and fading_steps(objective.discount)) or 0
        self.explorer = Explorer(method, objective, warmup, limit, seed)
        self.scaling, self.selection = Scaling(features), Selection(task, self.design, reader, seed)
        self.slice = self.first_slice
        self.history = History(method.log, method.tensorboard)
        self.reports = min(REPORTS, max(clock.max_steps // _STEPS_PER_REPORT, 1), clock.max_episodes)
        self.reported = {"reports": 0, "episodes": 0, "length": 0.0, "gain": 0.0, "updates": 0}
        self.is_python = self.selection.is_python or self.chooser.reading.entry.is_python

    def advance(self) -> None:
        clock, explorer = self.clock, self.explorer
        if not self.history.is_open:
            self.history.open()
        if clock.steps >= explorer.warmup and not self.scaling.fitted:
            self._rescale()
        explorer.stop_at = (self.reported["reports"] + 1) / self.reports
        if clock.progress() >= explorer.stop_at and explorer.stop_at < 1:
            return self._report()
        if explorer.stop_at >= 1:
            explorer.stop_at = math.inf
        self._practise()
        if not self.trainer.magnitude <= explorer.bound:
            check_values(self)

    def _practise(self) -> None:
        """Run one slice. It paces itself, as a step costs far more after the warm-up than in it."""
        clock, warmup, first, began = self.clock, self.explorer.warmup, self.clock.steps, time.perf_counter()
        clock.pause_at = min(
            clock.pause_at, first + self.slice, warmup if first < warmup else clock.max_steps
        )
        structs = self.explorer, self.chooser, self.replay, self.trainer, clock, self.curve
        run(practise, self.world.sim, *structs, here=self.is_python)
        fitting = int((clock.steps - first) * SLICE_SECONDS / max(time.perf_counter() - began, 1e-9))
        self.slice = self.first_slice if clock.steps == warmup else max(min(fitting, 8 * self.slice), 1)

    def _report(self) -> None:
        """Evaluate if that is due, a slice at a time; then log, and refit the scales."""
        number, evaluations, score = self.reported["reports"] + 1, self.method.evaluations, None
        if (
            self.trainer.updates
            and number * evaluations // self.reports > (number - 1) * evaluations // self.reports
        ):
            self.clock.pause_at = self.clock.steps  # Lets Ctrl-C in.
            if (score := self.selection.score(self.network, self._evaluation_steps())) is None:
                return
            self.selection.offer(self.network, score=score, **self._notes())
        self._log(score)
        progress = self.clock.progress()
        if self._chooses_discount and progress < _SETTLED:
            self.trainer.discount = self.explorer.delays.next_discount(progress)
        if self.task.objective.average:
            self.explorer.restarts.fit(self.replay, progress)
        if self.scaling.fitted:
            self._rescale()

    @property
    def _chooses_discount(self) -> bool:
        return self.method.discount is None and _is_undiscounted(self.task)

    def _evaluation_steps(self) -> int:
        steps = self.clock.steps / self.clock.progress()
        return self.selection.budget(round(steps), min(max(self.method.evaluations, 10), self.reports))

    def _notes(self) -> dict[str, float]:
        offset = 0.0 if self.task.objective.average else self.trainer.offset
        scales = {"unit": self.trainer.unit, "offset": offset, "discount": self.trainer.discount}
        return scales | {"step": self.clock.steps}

    def _log(self, score: float | None) -> None:
        clock, trainer, before = self.clock, self.trainer, self.reported
        length, gain = self.curve.sums[: self.curve.used].sum(axis=0).tolist()
        now = {"episodes": clock.episodes, "length": length, "gain": gain, "updates": trainer.updates}
        new = {name: now[name] - before[name] for name in now}
        self.history.add(
            clock.steps,
            clock.episodes,
            new["gain"] / (new["length" if self.task.objective.average else "episodes"] or math.nan),
            math.nan if score is None else score,
            trainer.loss / (new["updates"] or math.nan),
            self._epsilon(),
        )
        self.reported, trainer.loss = now | {"reports": before["reports"] + 1}, 0.0

    def _rescale(self) -> None:
        objective, trainer = self.task.objective, self.trainer
        if self.method.normalize and (self.clock.progress() < _SETTLED or not self.scaling.fitted):
            self.scaling.absorb(self.replay)
            self.scaling.fit(self.network, trainer)
            if objective.average or (
                not objective.step_limit and max(objective.discount, trainer.discount) < 1
            ):
                # The mean reward would dominate a never-ending problem's values (Naik et al. 2024).
                level = self.scaling.recent_reward / (1 - trainer.discount)
                trainer.offset = 0.0 if self.explorer.endings else level
        self.scaling.fitted = True
        if self.explorer.bound == math.inf:
            self.explorer.bound = value_bound(self)

    def _epsilon(self) -> float:
        return ramp_at(self.explorer.epsilon, self.clock.progress())

    def close(self) -> None:
        try:
            if self.clock.finished:
                check_values(self)
                self._finish()
        finally:
            self.history.close()

    def _finish(self) -> None:
        if not self.history.is_open:
            self.history.open()
        score = None
        if self.method.evaluations:
            score = self.selection.finish(self.network, self._evaluation_steps(), **self._notes())
        else:
            self.selection.offer(self.network, score=0.0, **self._notes())
        self._log(score)

    def _structs(self) -> dict[str, Any]:
        parts = {"explorer": self.explorer, "trainer": self.trainer, "scaling": self.scaling}
        return parts | {"priorities": self.replay.priorities}

    def state(self) -> dict[str, Any]:
        check_values(self)
        network = self.network
        state = snapshot(**self._structs()) | self.replay.state() | self.world.state()
        state |= {f"body.{name}": array for name, array in network.body.state().items()}
        state |= {f"best.{name}": array for name, array in self.selection.best.items()}
        state |= {"shift": network.shift, "scale": network.scale, "observation": self.chooser.observation}
        return state | {
            "features": dataclasses.asdict(self.design.features),
            "notes": self.selection.notes,
            "reported": self.reported,
            "history": self.history.rows,
        }

    def restore(self, state: dict[str, Any]) -> None:
        def part(prefix: str) -> Weights:
            return {
                name.removeprefix(prefix): np.array(x) for name, x in state.items() if name.startswith(prefix)
            }

        # What an earlier release did not save starts afresh, and its network reads each number as it is.
        features = Features.of(state["features"]) if "features" in state else features_of(self.task)
        if (features.origins, features.bits) != (self.design.features.origins, self.design.features.bits):
            del self.world, self.chooser  # They hold an environment, which may be the only one.
            gc.collect()
            self._build(features)
        state = snapshot(**self._structs()) | state
        refill(state, **self._structs())
        self.replay.restore(state)
        self.network.body.restore(part("body."))
        self.network.shift[:], self.network.scale[:] = state["shift"], state["scale"]
        self.chooser.observation[:] = state["observation"]
        shapes = {name: array.shape for name, array in self.network.weights().items()}
        self.selection.best = {name: array.reshape(shapes[name]) for name, array in part("best.").items()}
        self.selection.notes, self.reported, self.history.rows = (
            {"discount": self.trainer.discount} | state["notes"],
            state["reported"],
            state["history"],
        )
        if not self.world.restore(state):
            self.explorer.under_way, self.explorer.length, self.explorer.gain = False, 0, 0.0

    def identity(self) -> dict[str, Any]:
        options = {
            k: v for k, v in self.method.settings().items() if k not in ("log", "tensorboard", "device")
        }
        shapes = {name: array.shape for name, array in self.network.weights().items()}
        module = self.design.module
        options["network"] = None if module is None else f"{type(module).__name__} {shapes}"
        if self.design.signature:
            options["the signature of the network's code"] = [f"{x:.3g}" for x in self.design.signature]
            options["dropout"] = [
                part.p for part in module.modules() if "Dropout" in type(part).__name__ and hasattr(part, "p")
            ]
        if function := feature_function(self.task):
            options["the digest of features"] = function_digest(function)
        return options

    def policy(self) -> NetworkPolicy:
        return NetworkPolicy.of(self.task, self.design, self.selection.best, self.selection.notes)

    def behavior(self) -> NetworkPolicy:
        weights = self.network.weights()
        return NetworkPolicy.of(self.task, self.design, weights, self._notes(), self._epsilon())

    def q(self) -> NetworkQ:
        return self.policy().q

    def facts(self) -> dict[str, str]:
        facts = {"network": f"{self.design}, {self.trainer.updates:,} gradient steps"}
        facts["discount"] = f"{self.selection.notes['discount']:g} in learning and in the q-values"
        if self._chooses_discount:
            facts["discount"] += ", chosen by how far off the rewards are"
        if self.method.evaluations:
            facts["policy"] = f"the best in evaluation, from step {self.selection.notes['step']:,}"
        return facts


def _is_undiscounted(task: Task) -> bool:
    """Whether neither a discount nor a horizon bounds how far off the rewards that count are."""
    return task.objective.discount == 1 and not task.objective.horizon


def _discount(method: DQN, task: Task) -> float:
    objective = task.objective
    if method.discount is None:
        return FIRST_DISCOUNT if _is_undiscounted(task) else objective.discount
    if method.discount == 1 and objective.average:
        raise PlayoutError(
            "Under the average objective the total reward has no bound, so discount must be below 1."
        )
    return float(method.discount)
