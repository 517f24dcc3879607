"""Deep Q-learning: its options, and the run that puts its parts together."""

from __future__ import annotations

import copy
import dataclasses
import gc
import math
import os
import time
from typing import Any, Literal, NamedTuple

from playout.dqn.acting import EnvironmentLoop, Exploration, train
from playout.dqn.discount import FIRST_DISCOUNT
from playout.dqn.divergence import check_divergence, q_limit
from playout.dqn.evaluation import Evaluator
from playout.dqn.frame_stack import stack_depth
from playout.dqn.history import History
from playout.dqn.normalization import Normalizer
from playout.dqn.replay import ReplayBuffer
from playout.dqn.update import Trainer
from playout.errors import PlayoutError
from playout.networks.actor import NetworkActor
from playout.networks.architecture import Architecture, ModuleLike
from playout.networks.features import Features, feature_function, features_of, with_precision
from playout.networks.network import Weights, named_under
from playout.networks.policy import NetworkPolicy, NetworkQ
from playout.parallel import SLICE_SECONDS, run
from playout.problems.episode import Episode
from playout.problems.identity.description import function_digest
from playout.problems.task import Task
from playout.training.clock import Clock
from playout.training.evaluation import effective_horizon
from playout.training.learner import Learner, Method, Stage
from playout.training.schedules import Linear, check_schedule, ramp_at
from playout.training.snapshot import Fields, read_fields, restore_fields
from playout.training.world import World
from playout.util.files import PathLike
from playout.util.options import one_of, real, whole

_EPSILON = Linear(1.0, 0.02, 0.2)
_HIDDEN = 128, 128
_WARMUP = 1000
_LEARNING_RATE = 2e-3
_WEIGHTS_AT_FULL_RATE = 150_000
_MAX_REPORTS = 200  # At a report, a run pauses to refit its scales, log its progress and perhaps evaluate.
_STEPS_PER_REPORT = 500  # At least.
_REPORTS_PER_SECOND = 20  # At most, under a budget of seconds.
_SETTLED = 0.75  # The progress after which the scales and the discount stay as they are.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DQN(Method):
    """Deep Q-learning: a neural network, a replay buffer and a target network (Mnih et al. 2015).

    It suits single-player problems with too many states for a table. The textbook's algorithm is
    ``DQN(double=False, n=1, persistence=1, normalize=False)``.

    Parameters
    ----------
    hidden : tuple of int, optional
        The sizes of the built-in network's hidden layers; ``()`` is linear. The default is ``(128, 128)``, or for
        images ``network="conv"``.
    network : torch.nn.Module, callable or "conv", optional
        A PyTorch network in place of the built-in one: a module, which is copied; a function
        ``(shape, n_outputs)`` that makes one; or "conv", a convolutional network for images.
    batch_size : int, default 128
        The transitions in a minibatch.
    buffer_size : int or None, default 100,000
        The observations that the replay buffer keeps. With None, each step is learned from once, in order.
    learning_rate : float or Linear, optional
        Adam's step size. By default it falls evenly to 0 from 0.002, or from proportionally less for a PyTorch
        network of more than 150,000 trainable weights: 0.00018 for the Atari network, which learns nothing at 0.002.
    warmup : int, optional
        The random steps before learning begins. The default is 1,000, or a tenth of a shorter run.
    train_every : int, default 4
        Steps per gradient step.
    target_every : int or None, default 100
        Gradient steps between copies to the target network. With None, targets come from the online network.
    epsilon : float or Linear, default Linear(1.0, 0.02, 0.2)
        The fraction of steps whose action is random.
    persistence : int, default 100
        A random action is kept for k steps or more with probability 1 / k, up to this many (Dabney et al. 2021).
        1 is plain epsilon-greedy.
    discount : float, optional
        Gamma, for learning and the q-values; scores are in the problem's own objective. The default is the
        problem's. If that is 1 and there is no horizon, it is 0.99, or more where rewards are far off.
    loss : {"squared", "huber"}, default "squared"
        The Huber loss is linear beyond one typical reward, and so undervalues rare large ones.
    double : bool, default True
        Whether the online network chooses the next action, which the target network values (van Hasselt et al. 2016).
    dueling : bool, default False
        Whether to learn a state's value and each action's advantage apart (Wang et al. 2016).
    n : int, default 4
        The most rewards in a target before it bootstraps. The sum stops before an exploring action.
    prioritized : bool, default False
        Whether to sample transitions in proportion to their last error to the power 0.6, with an importance
        correction that rises from 0.4 to 1 (Schaul et al. 2016).
    regularization : float, default 0
        Kappa. Above 0, bootstrap from the online network, and add ``kappa * (q - target network's q) ** 2`` to the
        squared error (Piché et al. 2021).
    polyak : float, optional
        Tau. In place of copies, move the target network this fraction of the way at every gradient step.
    max_gradient_norm : float, optional
        The norm to which the gradient is clipped.
    normalize : bool, default True
        Whether to scale the inputs and the rewards, and clip a next state's value to the largest reward so far
        over ``1 - discount``.
    evaluations : int, default 40
        How many times to score the greedy policy, up to 200. The best is kept, or with 0 the last.
    device : str, optional
        Where a PyTorch network runs. The default is "cuda" if there is one.
    log : path, optional
        A CSV file that follows the run.
    tensorboard : path, optional
        A folder for TensorBoard's events.

    Raises
    ------
    PlayoutError
        If an option is out of range, or two cannot be combined. `learn` also refuses a game, and raises
        `DivergedError` if the q-values grow far beyond any return that the rewards allow.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("cart-pole", po.DQN(hidden=(32, 32)), steps=2000, seed=0)
    >>> run.policy.q_values([0.0, 0.0, 0.05, 0.0]).shape
    (2,)
    """

    name = "dqn"

    hidden: tuple[int, ...] | None = None
    network: ModuleLike | None = None
    batch_size: int = 128
    buffer_size: int | None = 100_000
    learning_rate: float | Linear | None = None
    warmup: int | None = None
    train_every: int = 4
    target_every: int | None = 100
    epsilon: float | Linear = _EPSILON
    persistence: int = 100
    discount: float | None = None
    loss: Literal["squared", "huber"] = "squared"
    double: bool = True
    dueling: bool = False
    n: int = 4
    prioritized: bool = False
    regularization: float = 0.0
    polyak: float | None = None
    max_gradient_norm: float | None = None
    normalize: bool = True
    evaluations: int = 40
    device: str | None = None
    log: PathLike | None = None
    tensorboard: PathLike | None = None

    def __post_init__(self) -> None:
        self._convert_options()
        self._check_ranges()
        self._check_combinations()

    def _convert_options(self) -> None:
        """Give the counts and the switches their plain types, so that 1e5 and 100,000 are one option."""

        def replace(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        for name in "batch_size", "train_every", "n", "persistence":
            replace(name, whole(name, getattr(self, name), 1))
        replace("evaluations", whole("evaluations", self.evaluations, 0))
        for name, least in {"buffer_size": 1, "warmup": 0, "target_every": 1}.items():
            if getattr(self, name) is not None:
                replace(name, whole(name, getattr(self, name), least))
        for name in "double", "dueling", "prioritized", "normalize":
            replace(name, bool(one_of(name, getattr(self, name), (False, True))))
        if self.hidden is not None:
            layers = self.hidden if isinstance(self.hidden, tuple | list) else [self.hidden]
            replace("hidden", tuple(whole("each hidden layer's size", size) for size in layers))
        replace("regularization", real("regularization", self.regularization or 0, 0))

    def _check_ranges(self) -> None:
        check_schedule("epsilon", self.epsilon, per_visit=False)
        if self.learning_rate is not None:
            check_schedule("learning_rate", self.learning_rate, math.inf, per_visit=False)
        one_of("loss", self.loss, ("squared", "huber"))
        real("persistence", self.persistence, 1, 100_000)
        real("evaluations", self.evaluations, 0, _MAX_REPORTS)
        if self.discount is not None:
            real("discount", self.discount, 0, 1)
        for name, high in {"polyak": 1, "max_gradient_norm": math.inf}.items():
            value = getattr(self, name)
            if value is not None and real(name, value, 0, high) == 0:
                raise PlayoutError(f"{name} must be above 0, or None to go without.")
        for name in "log", "tensorboard":
            if not isinstance(getattr(self, name), str | os.PathLike | None):
                raise PlayoutError(f"{name} must be a path, not {getattr(self, name)!r}.")
        if not (self.network is None or self.network == "conv" or callable(self.network)):
            raise PlayoutError(
                f'network must be a torch.nn.Module, a function that makes one, or "conv", not {self.network!r}.'
            )

    def _check_combinations(self) -> None:
        if self.network is not None and self.hidden is not None:
            raise PlayoutError(
                "hidden describes the built-in network, so it cannot be combined with network."
            )
        if self.prioritized and self.buffer_size is None:
            raise PlayoutError("prioritized=True needs a replay buffer: give a buffer_size.")
        if self.regularization and not (self.target_every or self.polyak):
            raise PlayoutError(
                "regularization pulls towards the target network, so it needs target_every or polyak."
            )

    def default_steps(self, task: Task) -> int:
        return 200_000

    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        return DQNLearner(self, task, clock, seed)


class _Totals(NamedTuple):
    """A run's running totals at a report. The log shows what was added since the one before."""

    reports: int = 0
    episodes: int = 0
    steps: float = 0.0
    returns: float = 0.0
    updates: int = 0


_STORED_TOTALS = "reports", "episodes", "length", "gain", "updates"

_STORED_FIELDS: Fields = {
    "explorer.rng.position": "loop.exploration.rng.position",
    "explorer.held": "loop.exploration.action",
    "explorer.repeats": "loop.exploration.steps_left",
    "explorer.under_way": "loop.episode.under_way",
    "explorer.step": "loop.episode.step",
    "explorer.weight": "loop.episode.weight",
    "explorer.length": "loop.point_steps",
    "explorer.gain": "loop.point_return",
    "explorer.endings": "loop.terminations",
    "explorer.bound": "trainer.q_limit",
    "trainer.rng.position": "trainer.rng.position",
    "trainer.discount": "trainer.discount",
    "trainer.unit": "trainer.unit",
    "trainer.offset": "trainer.offset",
    "trainer.updates": "trainer.updates",
    "trainer.unused": "trainer.slots_used",
    "trainer.loss": "trainer.loss",
    "trainer.magnitude": "trainer.mean_abs_q",
    # PyTorch rounds differently in a batch of another size, so an exact resumption needs the cache.
    "trainer.memo.q": "trainer.target_cache.q",
    "trainer.memo.tags": "trainer.target_cache.tags",
    "trainer.memo.era": "trainer.target_cache.tag_base",
    "priorities.sums": "replay.priorities.sums",
    "priorities.largest": "replay.priorities.largest",
    "scaling.seen": "normalizer.slots_seen",
    "scaling.paid": "normalizer.nonzero_rewards",
    "scaling.paid_square": "normalizer.squared_rewards",
    "scaling.recent_reward": "normalizer.recent_mean_reward",
    "scaling.fitted": "normalizer.is_fitted",
    "scaling.count": "normalizer.inputs.count",
    "scaling.origin": "normalizer.inputs.origin",
    "scaling.total": "normalizer.inputs.sum",
    "scaling.square": "normalizer.inputs.sum_of_squares",
    "scaling.low": "normalizer.inputs.low",
    "scaling.high": "normalizer.inputs.high",
    "scaling.is_flag": "normalizer.inputs.is_binary",
    "shift": "network.shift",
    "scale": "network.scale",
    "observation": "actor.observation",
    "history": "history.rows",
    # A checkpoint may lack the rest, which then start afresh.
    "delay.steps": "loop.delay.steps",
    "delay.changes": "loop.delay.changes",
    "delay.squared_changes": "loop.delay.squared_changes",
    "delay.terminated_steps": "loop.delay.terminated_steps",
    "delay.terminated_delays": "loop.delay.terminated_delays",
    "delay.last_reward": "loop.delay.last_reward",
    "delay.has_reward": "loop.delay.has_reward",
    "delay.mass": "loop.delay.mass",
    "delay.moment": "loop.delay.moment",
    "restarts.max_steps": "loop.restarts.max_steps",
    "restarts.floor": "loop.restarts.floor",
    "restarts.lowest": "loop.restarts.lowest",
    "restarts.new_lows": "loop.restarts.new_lows",
}

_LEARNED = "scaling.", "shift", "scale", "trainer.unit", "trainer.offset", "delay."
"""How the names begin of the stored fields that a run hands on, with its network, to one that starts from it."""


class DQNLearner(Learner):
    """One run of DQN: slices of the compiled loop, and the reports that Python makes between them."""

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
        """Make the network, the replay buffer and the rest, for these inputs."""
        method, task, clock = self.method, self.task, self.clock
        discount = _first_discount(method, task)
        warmup = min(_WARMUP, clock.max_steps // 10) if method.warmup is None else method.warmup
        self.architecture = _architecture(method, features, len(task.actions), self.seed)
        if method.learning_rate is None:
            self.method = dataclasses.replace(method, learning_rate=_learning_rate(self.architecture))
        rows = method.batch_size if method.buffer_size else 2 * method.train_every
        self.architecture.check_memory(rows, "batch_size" if method.buffer_size else "train_every")

        reader = features.reader(task.codec, feature_function(task), task)
        stack = stack_depth(task, features, reader)
        self.world = World(task, self.seed)
        self.replay = self._make_replay(features, stack, warmup)
        self.network = self.architecture.build(rows, self.seed)
        self.network.max_gradient_norm = method.max_gradient_norm or math.inf
        if method.normalize and features.max_pixel:
            self.network.scale[:] = 1 / features.max_pixel
        self.trainer = self._make_trainer(discount)
        self.actor = NetworkActor(self.network, reader(self.world.sim), features.horizon)
        self.loop = self._make_loop(warmup)
        self.normalizer = Normalizer(features)
        self.evaluator = Evaluator(task, self.architecture, reader, self.seed)
        self.history = History(method.log, method.tensorboard)

        self.slice_steps = self.first_slice
        self.n_reports = min(_MAX_REPORTS, max(clock.max_steps // _STEPS_PER_REPORT, 1), clock.max_episodes)
        self.n_reports = math.ceil(min(self.n_reports, clock.max_seconds * _REPORTS_PER_SECOND))
        self.reported = _Totals()
        self.is_python = self.evaluator.is_python or self.actor.reading.entry.is_python

    def _make_replay(self, features: Features, stack: int, warmup: int) -> ReplayBuffer:
        """A buffer of `buffer_size` slots, or of as many as the run can fill."""
        method = self.method
        slots_per_step = 2 * stack  # At most, as an episode's first observation takes slots too.
        wanted = method.buffer_size or max(warmup, 2 * slots_per_step * (method.train_every + method.n))
        capacity = max(min(wanted, slots_per_step * self.clock.max_steps), 2 * slots_per_step)
        mask_width = len(self.task.actions) if self.world.sim.has_mask else 0
        return ReplayBuffer(capacity, features.width // stack, stack, mask_width, method.prioritized)

    def _make_trainer(self, discount: float) -> Trainer:
        method = self.method
        return Trainer(
            self.replay,
            self.network,
            self.seed,
            discount=discount,
            n=method.n,
            learning_rate=method.learning_rate or 0.0,
            uses_replay=method.buffer_size is not None,
            huber=method.loss == "huber",
            double=method.double,
            regularization=method.regularization,
            target_every=1 if method.polyak else method.target_every or 0,
            tau=method.polyak or 1,
            clips_values=method.normalize,
        )

    def _make_loop(self, warmup: int) -> EnvironmentLoop:
        method, objective = self.method, self.task.objective
        limit = objective.time_limit
        if not limit and self.task.can_set_state:
            # Otherwise a discounted model that never terminates would see its start only once.
            limit = effective_horizon(objective.discount)
        return EnvironmentLoop(
            Episode(objective.discount, objective.horizon, limit),
            Exploration(method.epsilon, method.persistence, self.seed),
            average=objective.average,
            warmup=warmup,
            train_every=method.train_every,
        )

    def advance(self) -> None:
        self.history.open()
        if self.clock.steps >= self.loop.warmup and not self.normalizer.is_fitted:
            self._rescale()
        next_report = (self.reported.reports + 1) / self.n_reports
        self.loop.stop_at = next_report if next_report < 1 else math.inf  # `close` makes the last report.
        if self.clock.progress() >= self.loop.stop_at:
            self._report()
            return
        self._train()
        if not self.trainer.is_within_limit():
            self._check_divergence()

    def _train(self) -> None:
        """Run one slice. It paces itself, as a step costs far more after the warm-up than in it."""
        clock, warmup = self.clock, self.loop.warmup
        first_step = clock.steps
        end_of_phase = warmup if first_step < warmup else clock.max_steps
        clock.pause_at = min(clock.pause_at, first_step + self.slice_steps, end_of_phase)
        began = time.perf_counter()
        arguments = self.world.sim, self.loop, self.actor, self.replay, self.trainer, clock, self.curve
        run(train, *arguments, here=self.is_python)
        steps_per_second = (clock.steps - first_step) / max(time.perf_counter() - began, 1e-9)
        if clock.steps == warmup:
            self.slice_steps = self.first_slice
        else:
            self.slice_steps = max(min(int(steps_per_second * SLICE_SECONDS), 8 * self.slice_steps), 1)

    def _report(self) -> None:
        """Evaluate if that is due, a slice at a time. Then log, and refit what adapts to the problem."""
        score = None
        if self._evaluation_is_due():
            self.clock.pause_at = self.clock.steps  # Lets Ctrl-C in.
            score = self.evaluator.score(self.network, self._evaluation_steps())
            if score is None:
                return
            self.evaluator.keep_if_best(self.network, score, self._notes())
        self._log(score)
        progress = self.clock.progress()
        if self._chooses_discount and progress < _SETTLED:
            self.trainer.discount = self.loop.delay.next_discount(progress)
        if self.task.objective.average:
            self.loop.restarts.fit(self.replay, progress)
        if self.normalizer.is_fitted:
            self._rescale()

    def _evaluation_is_due(self) -> bool:
        """The evaluations are spread evenly over the reports."""
        reports, evaluations = self.reported.reports, self.method.evaluations
        due_before = reports * evaluations // self.n_reports
        due_now = (reports + 1) * evaluations // self.n_reports
        return self.trainer.updates > 0 and due_now > due_before

    @property
    def _chooses_discount(self) -> bool:
        return self.method.discount is None and _is_undiscounted(self.task)

    def _evaluation_steps(self) -> int:
        run_steps = round(self.clock.steps / self.clock.progress())
        return self.evaluator.budget(run_steps, min(max(self.method.evaluations, 10), self.n_reports))

    def _notes(self) -> dict[str, float]:
        """What a policy needs beside the weights as they are now."""
        return {
            "unit": self.trainer.unit,
            "offset": 0.0 if self.task.objective.average else self.trainer.offset,
            "discount": self.trainer.discount,
            "step": self.clock.steps,
        }

    def _log(self, score: float | None) -> None:
        clock, trainer, before = self.clock, self.trainer, self.reported
        steps, returns = self.curve.sums[: self.curve.used].sum(axis=0).tolist()
        now = _Totals(before.reports + 1, clock.episodes, steps, returns, trainer.updates)
        count = now.steps - before.steps if self.task.objective.average else now.episodes - before.episodes
        mean_return = (now.returns - before.returns) / (count or math.nan)
        mean_loss = trainer.loss / (now.updates - before.updates or math.nan)
        evaluation = math.nan if score is None else score
        scores = map(self.task.objective.convert, (mean_return, evaluation))
        self.history.add(clock.steps, clock.episodes, *scores, mean_loss, self._epsilon())
        self.reported = now
        trainer.loss = 0.0

    def _rescale(self) -> None:
        normalizer, trainer = self.normalizer, self.trainer
        if self.method.normalize and (self.clock.progress() < _SETTLED or not normalizer.is_fitted):
            normalizer.add_new_slots(self.replay)
            normalizer.fit(self.network, trainer)
            self._centre_rewards()
        normalizer.is_fitted = True
        if trainer.q_limit == math.inf:
            trainer.q_limit = q_limit(trainer, self.replay, self.task.objective.horizon)

    def _centre_rewards(self) -> None:
        """Reward centring (Naik et al. 2024): the mean reward would dominate a continuing problem's values."""
        objective, trainer = self.task.objective, self.trainer
        is_discounted = max(objective.discount, trainer.discount) < 1
        if objective.average or (is_discounted and not objective.step_limit):
            mean_value = self.normalizer.recent_mean_reward / (1 - trainer.discount)
            trainer.offset = 0.0 if self.loop.terminations else mean_value

    def _epsilon(self) -> float:
        return ramp_at(self.loop.exploration.epsilon, self.clock.progress())

    def _check_divergence(self) -> None:
        horizon = self.task.objective.horizon
        check_divergence(self.trainer, self.replay, self.network, horizon, self.clock.steps)

    def close(self) -> None:
        try:
            if self.clock.finished:
                self._check_divergence()
                self._finish()
        finally:
            self.history.close()

    def _finish(self) -> None:
        self.history.open()
        score = None
        if self.method.evaluations:
            score = self.evaluator.finish(self.network, self._evaluation_steps(), self._notes())
        else:
            self.evaluator.keep_if_best(self.network, 0.0, self._notes())
        self._log(score)

    def state(self) -> dict[str, Any]:
        self._check_divergence()
        state = read_fields(self, _STORED_FIELDS) | self.replay.state() | self.world.state()
        state |= {f"body.{name}": array for name, array in self.network.backend.state().items()}
        state |= {f"best.{name}": array for name, array in self.evaluator.best_weights.items()}
        return state | {
            "features": self.architecture.features.to_json(),
            "notes": self.evaluator.best_notes,
            "reported": dict(zip(_STORED_TOTALS, self.reported)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        # Where a checkpoint does not describe its features, its network reads each number as it is.
        features = Features.from_json(state["features"]) if "features" in state else features_of(self.task)
        built = self.architecture.features
        if (features.origins, features.bits) != (built.origins, built.bits):
            del self.world, self.actor  # They hold an environment, which may be the only one.
            gc.collect()
            self._build(features)

        restore_fields(self, _STORED_FIELDS, read_fields(self, _STORED_FIELDS) | state)
        self.replay.restore(state)
        self.network.backend.restore(named_under("body.", state))
        shapes = self._weight_shapes()
        best = named_under("best.", state)
        self.evaluator.best_weights = {name: array.reshape(shapes[name]) for name, array in best.items()}
        self.evaluator.best_notes = {"discount": self.trainer.discount} | state["notes"]
        self.reported = _Totals(*(state["reported"][name] for name in _STORED_TOTALS))
        if not self.world.restore(state):
            self.loop.episode.under_way = False
            self.loop.point_steps = 0
            self.loop.point_return = 0.0

    def start_from(self, earlier: Any) -> None:
        """Take up the network as training left it, and its scales. The replay buffer begins empty."""
        if not isinstance(earlier, DQNLearner):
            raise self._cannot_start_from(earlier)
        if (
            self._weight_shapes() != earlier._weight_shapes()
            or self.method.normalize != earlier.method.normalize
        ):
            raise self._cannot_start_from(earlier, ", whose network has another shape or other scales")
        learned = {name: path for name, path in _STORED_FIELDS.items() if name.startswith(_LEARNED)}
        restore_fields(self, learned, read_fields(earlier, learned))
        self.normalizer.slots_seen = 0
        self.network.backend.restore(copy.deepcopy(earlier.network.backend.state()))
        if self._chooses_discount and earlier._chooses_discount:
            self.trainer.discount = earlier.trainer.discount
        if self.seed == earlier.seed:
            self.world.go_on_from(earlier.world)

    def stage(self) -> Stage:
        policy = self._policy(copy.deepcopy(self.network.weights()), self._notes(), epsilon=0.0)
        return Stage(self.clock.steps, self.clock.episodes, policy, policy.q)

    def _weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.network.weights().items()}

    def identity(self) -> dict[str, Any]:
        options = self.method.settings()
        for name in "log", "tensorboard", "device":  # These may change when a run is resumed.
            del options[name]
        module, signature = self.architecture.module, self.architecture.signature
        options["network"] = None if module is None else f"{type(module).__name__} {self._weight_shapes()}"
        if signature:
            options["the signature of the network's code"] = [f"{x:.3g}" for x in signature]
            options["dropout"] = [
                part.p for part in module.modules() if "Dropout" in type(part).__name__ and hasattr(part, "p")
            ]
        if function := feature_function(self.task):
            options["the digest of features"] = function_digest(function)
        return options

    def policy(self) -> NetworkPolicy:
        return self._policy(self.evaluator.best_weights, self.evaluator.best_notes, epsilon=0.0)

    def behavior(self) -> NetworkPolicy:
        return self._policy(self.network.weights(), self._notes(), self._epsilon())

    def _policy(self, weights: Weights, notes: dict[str, float], epsilon: float) -> NetworkPolicy:
        return NetworkPolicy.for_task(
            self.task,
            self.architecture,
            weights,
            learned_by="DQN",
            unit=notes["unit"],
            offset=notes["offset"],
            discount=notes["discount"],
            epsilon=epsilon,
        )

    def q(self) -> NetworkQ:
        return self.policy().q

    def facts(self) -> dict[str, str]:
        notes = self.evaluator.best_notes
        facts = {
            "network": f"{self.architecture}, {self.trainer.updates:,} gradient steps",
            "discount": f"{notes['discount']:g} in learning and in the q-values",
        }
        if self._chooses_discount:
            facts["discount"] += ", chosen by how far off the rewards are"
        if self.method.evaluations:
            facts["policy"] = f"the best in evaluation, from step {notes['step']:,}"
        return facts


def _architecture(method: DQN, features: Features, n_actions: int, seed: int) -> Architecture:
    architecture = Architecture(features, n_actions, value_head=method.dueling, device=method.device)
    if method.network is not None:
        return architecture.with_module(method.network, seed)
    if method.hidden is not None:
        return architecture.with_hidden(method.hidden)
    return architecture.with_module("conv", seed) if features.max_pixel else architecture.with_hidden(_HIDDEN)


def _learning_rate(architecture: Architecture) -> Linear:
    """The default. Adam moves each weight by about the rate, so a high one kills a large module's ReLUs."""
    parameters = () if architecture.module is None else architecture.module.parameters()
    trained = sum(weights.numel() for weights in parameters if weights.requires_grad)
    return Linear(_LEARNING_RATE * (_WEIGHTS_AT_FULL_RATE / max(trained, _WEIGHTS_AT_FULL_RATE)), 0.0)


def _is_undiscounted(task: Task) -> bool:
    """Whether neither a discount nor a horizon bounds how far off the rewards that count are."""
    return task.objective.discount == 1 and not task.objective.horizon


def _first_discount(method: DQN, task: Task) -> float:
    if method.discount is None:
        return FIRST_DISCOUNT if _is_undiscounted(task) else task.objective.discount
    if method.discount == 1 and task.objective.average:
        raise PlayoutError(
            "Under the average objective the total reward has no bound, so discount must be below 1."
        )
    return float(method.discount)
