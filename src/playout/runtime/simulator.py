"""One running copy of a problem, and a policy acting on it, as every kernel sees them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from playout.parallel import run
from playout.runtime.hints import named, seldom_called
from playout.runtime.index import copy_words
from playout.runtime.jit import compiler, inlined
from playout.runtime.members import POINTERS
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.random import POLICY, Random
from playout.runtime.struct import Struct
from playout.runtime.tape import Tape

T = TypeVar("T")
_NO_TAPE = Tape(0)
_REJECTION_TRIES = (
    4  # Rejection sampling is cheaper than listing the allowed actions, unless few are allowed.
)


def private(size: int, dtype: Any = np.int64) -> np.ndarray:
    """Zeros that share no cache line with another thread's."""
    return np.zeros(size + 128, dtype)[64 : 64 + size]


class LegalActions(Struct):
    """What a model's `legal_actions` last returned, so that it is called once for a state.

    That was in `state` at `step_number`, and gave the first `count` of `actions`. Calls are numbered, and an action
    is among those if its entry of `listed_in` is the number of the last, `calls`.
    """

    def __init__(self, width: int, n_actions: int, label_width: int) -> None:
        super().__init__(
            state=private(width),
            step_number=-1,
            count=0,
            actions=private(n_actions),
            calls=0,
            listed_in=private(n_actions),
            label=private(label_width),  # Where the words of one action's label are put, to look it up.
        )


_NO_LEGAL_ACTIONS = LegalActions(0, 0, 0)
_NO_METRICS = np.zeros(0)


class Simulator(Struct):
    """One running copy of a problem. Its Numba type is the same for every problem; actions are indices.

    `members.POINTERS` lists its function pointers. Each takes `(data, sim, number)`:

    - `start` writes `sim.state`.
    - `step(action)` writes `sim.state` and `sim.reward`, and returns whether the episode is done. An environment
      that truncates episodes itself also writes `sim.truncated`, in `start` too.
    - `allowed(action)` returns 0 or 1. `choices` fills `sim.choices` with the allowed actions, in rising
      order, and returns their number, at least 1. Give both or neither.
    - `player` returns 0 or 1.
    - `terminal_value` writes to `sim.reward` what the state is worth at the horizon, to the player to move.

    Those write the problem's own number. The methods multiply it by `sign`, -1.0 if it is a cost, to give a reward.

    `step_number` is the number of the next step, which a model may read. `start`, `step` and an `Actor` keep it;
    whoever sets the state sets it too. `metrics` is empty until a reader gives it a place for each of the task's
    metrics. Each step then adds its own to them, and the reader clears them.

    The functions draw from `sim.rng`, or from `sim.tape` in a simulator made for enumeration. Horizons and time
    limits are the kernel's to keep.
    """

    sign: float
    step_number: int
    metrics: np.ndarray
    legal: LegalActions

    def __init__(
        self, width: int, n_actions: int, *, tape: Tape | None = None, **pointers: FunctionPointer | None
    ) -> None:
        given = {name: pointer for name, pointer in pointers.items() if pointer is not None}
        required = {name for name, method in POINTERS.items() if method.is_required}
        if not required <= given.keys() <= POINTERS.keys():
            raise TypeError(f"a simulator needs {sorted(required)} of {list(POINTERS)}, not {list(given)}")
        super().__init__(
            state=private(width),
            reward=0.0,
            sign=1.0,
            truncated=False,
            step_number=0,
            rng=Random(0),
            n_actions=n_actions,
            choices=private(n_actions),
            has_mask="allowed" in given,
            is_game="player" in given,
            has_terminal_value="terminal_value" in given,
            **{f"{name}_pointer": given.get(name, NOTHING) for name in POINTERS},
            tape=tape or _NO_TAPE,
            metrics=_NO_METRICS,
            legal=_NO_LEGAL_ACTIONS,
        )
        self.choices[:] = np.arange(n_actions)
        self.is_python = given["step"].is_python

    def pointers(self) -> dict[str, FunctionPointer]:
        """Each function pointer by its name."""
        return {name: getattr(self, f"{name}_pointer") for name in POINTERS}

    def run(self, kernel: Callable[..., T], *args: Any) -> T:
        """Run one slice of `kernel(self, *args)`, leaving Ctrl-C a way in."""
        return run(kernel, self, *args, here=self.is_python)

    def fix_start(self, state: np.ndarray) -> None:
        """Begin every episode in this encoded state. Only for problems whose state can be set."""
        self.start_pointer = FunctionPointer(_start_fixed, Struct(state=state.copy()))

    @inlined
    def start(self) -> None:
        self.step_number = 0
        named(call(self.start_pointer, self, 0), "start")

    @inlined
    def step(self, action: int) -> tuple[float, bool]:
        """Take an allowed action; return the reward, which is finite, and whether the episode is done."""
        done = named(call(self.step_pointer, self, action), "step")
        self.step_number += 1
        return self.sign * self.reward, done != 0

    @compiler(_nrt=False)
    def last_step(self, action: int, discount: float) -> tuple[float, bool]:
        """`step`, where that reaches the horizon: unless it is done, the reward includes the terminal value."""
        seldom_called()
        mover = self.player()
        reward, done = self.step(action)
        if not done:
            sign = 1.0 if self.player() == mover else -1.0
            reward += discount * sign * self.terminal_value()
        return reward, done

    @inlined
    def terminal_value(self) -> float:
        """What the state is worth at the horizon, to the player to move."""
        if not self.has_terminal_value:
            return 0.0
        call(self.terminal_value_pointer, self, 0)
        return self.sign * self.reward

    @inlined
    def set_state(self, state: np.ndarray) -> None:
        copy_words(self.state, state)

    @inlined
    def allowed(self, action: int) -> bool:
        return not self.has_mask or named(call(self.allowed_pointer, self, action), "allowed") != 0

    @inlined
    def list_allowed(self) -> int:
        """Put the allowed actions at the front of `choices`, and return their number."""
        return named(call(self.choices_pointer, self, 0), "choices") if self.has_mask else self.n_actions

    @inlined
    def random_action(self, rng: Random) -> int:
        """One of the allowed actions, each equally likely. It may overwrite `choices`."""
        for _ in range(_REJECTION_TRIES):
            action = rng.below(self.n_actions)
            if self.allowed(action):
                return action
        position = rng.below(self.list_allowed())
        return self.choices[position]

    @inlined
    def player(self) -> int:
        return named(call(self.player_pointer, self, 0), "player") if self.is_game else 0


@compiler()
def _start_fixed(fixed: Struct, sim: Simulator, _: int) -> int:
    sim.set_state(fixed.state)
    return 0


class Actor(Struct):
    """A policy bound to one simulator. Its Numba type is the same for every policy.

    Each of its function pointers takes `(data, actor, step)` and reads `actor.sim.state`:

    - `act` returns an allowed action, drawing from `actor.rng`.
    - `probabilities` fills `actor.probabilities`, and returns 0. Without it the policy counts as deterministic.
    - `begin` is called at each episode's start, for a policy with memory.
    """

    def __init__(
        self,
        sim: Simulator,
        act: FunctionPointer,
        probabilities: FunctionPointer | None = None,
        begin: FunctionPointer | None = None,
        tape: Tape | None = None,
        label_width: int = 1,
    ) -> None:
        super().__init__(
            sim=sim,
            rng=Random(0, POLICY),
            act_pointer=act,
            probabilities_pointer=probabilities or FunctionPointer(_fill_deterministic, None),
            begin_pointer=begin or NOTHING,
            probabilities=private(sim.n_actions, np.float64),
            label=private(label_width),  # Where a compiled function leaves the words of its action.
            tape=tape or _NO_TAPE,
        )

    @inlined
    def begin(self, seed: int, episode: int) -> None:
        """Start an episode, on the policy's own random stream for it."""
        self.rng.restart(seed, POLICY, episode)
        named(call(self.begin_pointer, self, 0), "begin")

    @inlined
    def act(self, step: int) -> int:
        self.sim.step_number = step
        return named(call(self.act_pointer, self, step), "act")

    @inlined
    def fill_probabilities(self, step: int) -> None:
        """Fill `probabilities` with each action's probability in the simulator's state."""
        self.sim.step_number = step
        call(self.probabilities_pointer, self, step)


@compiler()
def _fill_deterministic(_: None, actor: Actor, step: int) -> int:
    action = actor.act(step)
    for other in range(len(actor.probabilities)):
        actor.probabilities[other] = other == action
    return 0


class Reading(Struct):
    """Numbers computed from a simulator's state, such as features or a value: `read()` fills `numbers`."""

    def __init__(self, sim: Simulator, entry: FunctionPointer, size: int, dtype: Any = np.float64) -> None:
        super().__init__(sim=sim, entry=entry, numbers=private(size, dtype))

    @inlined
    def read(self) -> None:
        call(self.entry, self, self.sim.step_number)
