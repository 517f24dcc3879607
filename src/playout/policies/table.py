"""A policy that looks each state up in a table."""

from __future__ import annotations

import functools
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.policies.policy import Policy
from playout.policies.text_map import cell_text, text_map
from playout.policies.uniform import fill_uniform
from playout.policies.values import side_by_side
from playout.results import Grid, Summarised, Summary
from playout.runtime.actions import Actions
from playout.runtime.cache import digest
from playout.runtime.codec import Codec, Listed, Packed
from playout.runtime.fingerprint import fingerprint
from playout.runtime.index import StateIndex
from playout.runtime.interpreter import brief
from playout.runtime.jit import compiler, inlined
from playout.runtime.layout import Layout
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    import pandas as pd

    from playout.problems.task import Task
    from playout.util.files import PathLike


from typing import TYPE_CHECKING

from playout.io import storage
from playout.policies.labels import restore_actions, restore_states, store_actions, store_states

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.util.files import PathLike

KIND = "table policy"
UNKNOWN = -1
_REMEMBERED = 1 << 18


class ActionTable(NamedTuple):
    """A table policy as the user's compiled code reads it. `states` are in the words of `layout`."""

    layout: Layout
    states: StateIndex
    choices: np.ndarray
    actions: Actions
    digest: str


class TablePolicy(Policy, Summarised):
    """An action, or a probability for each action, in each of `states`.

    - `choices`: action indices `(T, S)`, or `UNKNOWN`. T is 1 unless the choice depends on the step.
    - `action_probabilities`: instead, probabilities `(S, A)`; a row of zeros is unknown.
    - `guesses`: in an unknown state, take a random allowed action rather than raise.
    - `task`: the problem, if `states.inner` is its codec.
    """

    name = "Table policy"
    is_simple = True

    def __init__(
        self,
        states: Listed,
        actions: Actions,
        *,
        choices: np.ndarray | None = None,
        action_probabilities: np.ndarray | None = None,
        guesses: bool = False,
        task: Task | None = None,
    ) -> None:
        self.states = states
        self.actions = actions
        self.guesses = guesses
        self.task = task
        self.is_random = action_probabilities is not None
        self.action_probabilities = (
            np.empty((0, len(actions)))
            if action_probabilities is None
            else np.ascontiguousarray(action_probabilities, np.float64)
        )
        if choices is None:
            choices = np.where(
                self.action_probabilities.any(axis=1), self.action_probabilities.argmax(axis=1), UNKNOWN
            )
        self.choices = np.ascontiguousarray(np.atleast_2d(choices), np.int32)
        self.uses_step = len(self.choices) > 1
        self._rows: dict[Any, int] = {}
        if isinstance(table := states.inner, Listed) and table.repeats:  # Rows that look alike act alike.
            rows = states.index.rows(table.index.rows(table.keys).reshape(-1, 1))
            self.states = Listed(table, np.argwhere(rows >= 0))
            rows = rows[rows >= 0]
            self.choices = np.ascontiguousarray(self.choices[:, rows])
            self.action_probabilities = (
                self.action_probabilities[rows] if self.is_random else self.action_probabilities
            )

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "action_table"}
        return kept | {"task": None, "masked": self.masked, "_rows": {}}

    @functools.cached_property
    def action_table(self) -> ActionTable | None:
        """None if the policy is stochastic, or if its states or its actions share no layout."""
        codec, keys = self.states.inner.plain(self.states.keys)
        if self.is_random or not (isinstance(codec, Packed) and isinstance(self.actions.codec, Packed)):
            return None
        index = self.states.index if keys is self.states.keys else StateIndex.of(keys)
        contents = digest(fingerprint((keys, self.choices)))
        return ActionTable(codec.layout, index, self.choices, self.actions, contents)

    @functools.cached_property
    def masked(self) -> bool:
        """Whether its problem forbids some actions, so that a guess needs to know which."""
        task = self.task
        if not (self.guesses and task):
            return False
        return bool(task.bystander().has_mask if task.can_set_state else getattr(task, "has_mask", False))

    def __call__(self, state: Any, step: int = 0) -> Any:
        choice = self._choice(self._row(state), step)
        return super().__call__(state, step) if self.is_random or choice == UNKNOWN else self.actions[choice]

    def weights(self, state: Any, step: int) -> np.ndarray:
        row = self._row(state)
        if (choice := self._choice(row, step)) != UNKNOWN:
            if self.is_random:
                return self.action_probabilities[row].copy()
            weights = np.zeros(len(self.actions))
            weights[choice] = 1.0
            return weights
        if not self.guesses:
            raise UnknownStateError(f"The policy has no action for state {brief(state)}.")
        allowed = self.allowed(state, step)
        return allowed / allowed.sum()

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        if self.guesses and self._choice(self._row(state), step) == UNKNOWN:
            return 1.0 * mask
        return super().weights_within(state, step, mask)

    def allowed(self, state: Any, step: int = 0) -> np.ndarray:
        """The actions among which it guesses in a state that it never saw."""
        if not self.masked:
            return np.ones(len(self.actions), bool)
        if self.task and self.task.can_set_state:
            return self.task.mask(state, step)
        advice = "Call" if self.task else "Load it with po.load(path, problem), which has allowed(), or call"
        raise UnknownStateError(
            f"The policy never saw state {brief(state)}, and does not know which actions are allowed there. "
            f"{advice} predict(observation, action_masks=...)."
        )

    def _row(self, state: Any) -> int:
        """The state's row, or -1. Encoding is slow, so the rows of hashable states are remembered."""
        try:
            return self._rows[state]
        except TypeError:
            return self.states.row(state)
        except KeyError:
            pass
        if len(self._rows) >= _REMEMBERED:
            self._rows.clear()
        if (row := self.states.row(state)) >= 0:
            with suppress(TypeError):  # Under a copy, since the caller may go on to change its own.
                self._rows[self.states.inner.decode(self.states.keys[row])] = row
        return row

    def _choice(self, row: int, step: int) -> int:
        if self.uses_step and not 0 <= step < len(self.choices):
            raise PlayoutError(
                f"The policy covers steps 0 to {len(self.choices) - 1}, and was asked for step {step}."
            )
        return UNKNOWN if row < 0 else self.choices.item(step if self.uses_step else 0, row)

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint((self.states.keys, self.choices, self.action_probabilities, self.guesses)))

    def bind(self, task: Task) -> TablePolicy:
        if task is self.task:
            return self
        keys, held = task.codec.adopt(*_in_classes_of(task, self.states))
        if len(held) and not held.any():
            example = brief(self.states.inner.decode(self.states.keys[0]))
            raise PlayoutError(f"The policy is for another problem: {task.name} has no state like {example}.")
        states = (
            Listed(task.codec, keys, self.states.index)
            if keys is self.states.keys
            else Listed(task.codec, keys[held])
        )
        used = (
            self.action_probabilities[held].any(axis=0)
            if self.is_random
            else np.bincount(self.choices[:, held].ravel() + 1, minlength=len(self.actions) + 1)[1:]
        )
        indices = np.full(len(self.actions) + 1, UNKNOWN)  # The last place keeps UNKNOWN as it is.
        for action in np.flatnonzero(used).tolist():
            indices[action] = task.actions.index(self.actions[action])
        if not self.is_random:
            return TablePolicy(
                states, task.actions, choices=indices[self.choices[:, held]], guesses=self.guesses, task=task
            )
        action_probabilities = np.zeros((len(states), len(task.actions)))
        action_probabilities[:, indices[:-1][used]] = self.action_probabilities[held][:, used]
        return TablePolicy(
            states, task.actions, action_probabilities=action_probabilities, guesses=self.guesses, task=task
        )

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        table = Struct(
            index=self.states.index,
            choices=self.choices,
            action_probabilities=self.action_probabilities,
            guesses=self.guesses,
            refuse=FunctionPointer.python(self._refuse),
        )
        return Actor(sim, FunctionPointer(_act, table), FunctionPointer(_fill_probabilities, table))

    def _refuse(self, actor: Actor, step: int) -> NoReturn:
        state = self.states.inner.decode(actor.sim.state)
        taken = np.flatnonzero(self.weights(state, step)).tolist()
        forbidden = next(self.actions[action] for action in taken if not actor.sim.allowed(action))
        raise PlayoutError(
            f"The policy takes action {forbidden!r} in state {brief(state)}, where it is not allowed."
        )

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `po.load` reads. A name that ends in .csv gives `to_csv`."""
        if Path(path).suffix.lower() == ".csv":
            self.to_csv(path)
        else:
            super().save(path)

    def _contents(self) -> storage.Contents:
        states, keys = store_states(self.states.inner, self.states.keys)
        metadata = {
            "states": states,
            "actions": store_actions(self.actions),
            "guesses": bool(self.guesses),
            "masked": self.masked,
        }
        answers = {"shares": self.action_probabilities} if self.is_random else {"choices": self.choices}
        return storage.Contents(KIND, metadata, {"states": keys, **answers})

    def to_csv(self, path: PathLike) -> None:
        """Write `to_frame()` as a CSV file, which `po.load` reads.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> import tempfile
        >>> import playout as po
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     po.solve("gamble").policy.to_csv(f"{folder}/gamble.csv")
        ...     po.load(f"{folder}/gamble.csv")(0)
        'safe'
        """
        from playout.io.writing import write_csv

        write_csv(path, self.to_frame())

    def to_frame(self) -> pd.DataFrame:
        """List each state and its action.

        Returns
        -------
        pandas.DataFrame
            The state's fields and the action, with the step or the probability where they matter.

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").policy.to_frame()["action"].tolist()
        ['safe']
        """
        import pandas as pd

        actions: np.ndarray
        if self.is_random:
            rows, actions = np.nonzero(self.action_probabilities)
            before = {}
            after = {"probability": self.action_probabilities[rows, actions]}
        else:
            steps, rows = np.nonzero(self.choices != UNKNOWN)
            actions = self.choices[steps, rows]
            before = {"step": steps} if self.uses_step else {}
            after = {}
        labels = self.actions.codec.columns(self.actions.keys[actions], "action")
        columns = side_by_side(self.states.inner.columns(self.states.keys[rows]), before | labels | after)
        frame = pd.DataFrame(columns)
        repeats = isinstance(self.states.inner, Listed) and self.states.inner.repeats
        return frame.drop_duplicates(keep="last", ignore_index=True) if repeats else frame

    def summary(self) -> Summary:
        known = np.flatnonzero(self.choices[0] != UNKNOWN)
        rows = [[brief(self.states.decode(np.array([row]))), self._describe(row)] for row in known[:10]]
        title = f"Policy over {len(known):,} states"
        if self.uses_step:
            title += f" and {len(self.choices):,} steps"
        notes = ["In a state that it never saw, it takes a random allowed action."] if self.guesses else []
        caption = f"The first {len(rows)} states" if len(known) > len(rows) else ""
        name = "Likeliest action" if self.is_random else "Action at step 0" if self.uses_step else "Action"
        as_map = text_map(self.states, known, lambda row: cell_text(self.actions[self.choices[0, row]]), name)
        return Summary(title, grids=[as_map or Grid(caption, ["state", "action"], rows)], notes=notes)

    def _describe(self, row: int) -> str:
        if not self.is_random:
            return repr(self.actions[self.choices[0, row]])
        return ", ".join(
            f"{self.actions[a]!r}: {self.action_probabilities[row, a]:.3g}"
            for a in np.flatnonzero(self.action_probabilities[row])[:8]
        )


def _in_classes_of(task: Task, states: Listed) -> tuple[Codec, np.ndarray]:
    """The codec and keys of these states, in the problem's own classes if they all fit those.

    States that were read from a sheet or a log have a class that playout made up. The problem's codec would take
    them for other states than its own, since a model may tell two classes apart.
    """
    own, _ = task.codec.plain(np.empty((0, task.codec.width), np.int64))
    if type(states.inner) is Packed and isinstance(own, Packed):
        keys, fits = own.adopt(states.inner, states.keys)
        if fits.all():
            return own, keys
    return states.inner, states.keys


@inlined
def _look_up(table: Struct, actor: Actor, step: int) -> tuple[int, int]:
    """The state's row and its choice, which is `UNKNOWN` only if the policy guesses."""
    row = table.index.find(actor.sim.state)
    layer = step if len(table.choices) > 1 else 0
    choice = table.choices[layer, row] if row >= 0 and layer < len(table.choices) else UNKNOWN
    if choice == UNKNOWN and (layer >= len(table.choices) or not table.guesses):
        call(table.refuse, actor, step)
    return row, choice


@compiler()
def _act(table: Struct, actor: Actor, step: int) -> int:
    row, choice = _look_up(table, actor, step)
    if choice == UNKNOWN:
        return actor.sim.random_action(actor.rng)
    action = actor.rng.pick(table.action_probabilities[row]) if len(table.action_probabilities) else choice
    if not actor.sim.allowed(action):
        call(table.refuse, actor, step)
    return action


@compiler()
def _fill_probabilities(table: Struct, actor: Actor, step: int) -> int:
    row, choice = _look_up(table, actor, step)
    if choice == UNKNOWN:
        return fill_uniform(None, actor, step)
    for action in range(len(actor.probabilities)):
        actor.probabilities[action] = (
            table.action_probabilities[row, action]
            if len(table.action_probabilities)
            else 1.0 * (action == choice)
        )
        if actor.probabilities[action] > 0 and not actor.sim.allowed(action):
            call(table.refuse, actor, step)
    return 0


def restore(stored: storage.Stored, task: Task | None, network: Any) -> TablePolicy:
    if network is not None:
        raise PlayoutError(f"{stored.path} holds a table, which has no network. Leave network= out.")
    metadata = stored.metadata
    action_probabilities = None
    choices = None
    states = restore_states(stored, metadata["states"], stored.array("states", np.int64, (None, None)))
    actions = restore_actions(metadata["actions"])
    if "shares" in stored.arrays:
        action_probabilities = stored.array("shares", np.float64, (len(states), len(actions)))
        totals = action_probabilities.sum(axis=1)
        is_valid = (action_probabilities >= 0).all() and ((abs(totals - 1) < 1e-6) | (totals == 0)).all()
        stored.require(is_valid, "its probabilities do not sum to 1")
    else:
        choices = stored.array("choices", np.int32, (None, len(states)))
        is_valid = len(choices) and ((choices >= UNKNOWN) & (choices < len(actions))).all()
        stored.require(is_valid, "it chooses an action that it does not list")
    policy = TablePolicy(
        states,
        actions,
        choices=choices,
        action_probabilities=action_probabilities,
        guesses=bool(metadata["guesses"]),
    )
    policy.masked = bool(metadata["masked"])
    return policy if task is None else policy.bind(task)
