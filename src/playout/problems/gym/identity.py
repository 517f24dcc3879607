"""What makes an environment the same problem as before, so that a checkpoint is never taken for another's.

An environment keeps its settings and its episode in the same attributes. To tell them apart, a copy is reset with
a fixed seed, which wipes out the episode, and is then described in full. What play changes and a reset does not
restore, such as a counter, counts as it was before playout first stepped the environment. A few steps of the
copy add what lies outside it, such as a file that it reads or a library's global.

Checkpoints store the digest, so any change here that alters it needs a migration.
"""

import copy
import inspect
import itertools
import random
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from playout.compiler.user_code import instructions, reached_functions
from playout.problems.gym.driver import given_mask, mask_method
from playout.problems.gym.randomness import SOURCES, global_randomness_kept, seed_globals, seed_source
from playout.problems.gym.settings import METHODS, STEPPING, Settings, as_before_play, describe
from playout.problems.gym.spaces import action_labels, action_maker, joint_mask
from playout.problems.gym.wrappers import layers, own_time_limit, stripped, wrappers
from playout.problems.identity.description import Tree, describe_value, digest_of
from playout.problems.task import Identity

_TRIAL_STEPS = 40


def identity(env: Any, masks: bool | str | None = None, keeps_own_limit: bool = True) -> Identity:
    now = describe(env, METHODS)
    originals = [as_before_play(layer, tree) for layer, tree in zip(layers(env), now.trees)]
    inner_limit = own_time_limit(stripped(env, keeps_own_limit))
    shape = {
        "shape": describe_value((env.observation_space, env.action_space, masks, inner_limit)),
        "files": now.files(),
    }
    unreadable = now.unreadable
    trees = originals
    behaviour = ""
    if not unreadable:
        unread = [
            v for layer, tree in zip(layers(env), now.trees) for k, v in vars(layer).items() if k not in tree
        ]
        shared = [*now.inert, *filter(_cannot_be_copied, unread)]
        try:
            with global_randomness_kept(), warnings.catch_warnings(action="ignore"):
                trees, behaviour = _tried(env, shared, masks, originals)
        except Exception as error:
            unreadable = [f"{type(env.unwrapped).__name__}, of which no copy can be tried ({error})"]
    described: dict[str, Tree] = {str(depth): tree for depth, tree in enumerate(trees)}
    return Identity(digest_of(described | shape | {"behaviour": behaviour}), tuple(unreadable))


def _tried(
    env: Any, shared: list[Any], masks: Any, originals: list[dict[str, Tree]]
) -> tuple[list[Any], str]:
    """Each layer's settings, and a digest of how the environment behaves if that can be repeated."""
    clone = _Copy(env, shared, masks)
    first = clone.after_reset()
    second = _Copy(env, shared, masks).after_reset()
    clone.play()
    after_play = clone.after_reset()
    trees = []
    for depth, (layer, original) in enumerate(zip(layers(env), originals)):
        tree: Any = _settings(first[depth], second[depth], after_play[depth], original)
        for name in _written(layer, STEPPING) - _written(layer, ["reset"]):  # The trial may have missed it.
            tree.pop(name, None)
            tree |= {name: original[name]} if name in original else {}
        trees.append(tree)

    # Gymnasium's own wrappers hide nothing, and some go on learning from what they see.
    inner = next((layer for layer in layers(env) if not _is_gymnasiums(layer)), env.unwrapped)
    plays = {_Copy(inner, shared, masks).play() for _ in range(2)}
    return trees, plays.pop() if len(plays) == 1 else ""


def _settings(first: Any, second: Any, after_play: Any, original: Any) -> Tree | None:
    """What two copies agree on after a reset. Whatever play then changed for good is as in the `original`."""
    if all(isinstance(tree, dict) for tree in (first, second, after_play)) and not (
        first.get(".keys") != after_play.get(".keys")
        or (".maxlen" in first and len(first) != len(after_play))
    ):
        earlier = original if isinstance(original, dict) else {}
        parts = {
            key: _settings(
                first.get(key),
                second.get(key),
                after_play.get(key),
                None if key[0] == "<" else earlier.get(key),
            )
            for key in first.keys() | after_play.keys()
        }
        return {key: part for key, part in parts.items() if part is not None}
    if first != second:
        return None
    return first if first == after_play else original


def _written(layer: Any, methods: Any) -> set[str]:
    """The attributes that these methods of the user's assign or append to."""
    written = set()
    for function in reached_functions(layer, methods):
        for before, each in itertools.pairwise(instructions(function.__code__)):
            if each.opname == "STORE_ATTR":
                written.add(each.argval)
            elif before.opname == "LOAD_ATTR" and each.argval in ("append", "extend", "add"):
                written.add(before.argval)
    return {name for name in written if not inspect.isroutine(getattr(layer, name, None))}


def _is_gymnasiums(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def _cannot_be_copied(value: Any) -> bool:
    try:
        copy.copy(value)
    except Exception:
        return True
    return False


class _Copy:
    """A copy of an environment's `layers`, which draws nothing on the screen. It shares only the `shared` objects."""

    def __init__(self, env: Any, shared: list[Any], masks: Any) -> None:
        self.original = env
        self.masks = masks
        copies = {id(value): value for value in shared}
        self.env = copy.deepcopy(env.unwrapped, copies)
        if isinstance(self.env, EzPickle):
            Settings(env.unwrapped).apply(self.env)
        vars(self.env)["render_mode"] = None
        for wrapper in reversed(wrappers(env)):
            if any(wrapper is layer for layer in layers(env)):
                self.env = copy.deepcopy(wrapper, copies)
            copies[id(wrapper)] = self.env
        self.sources = [part for part in copies.values() if isinstance(part, SOURCES)]

    def reset(self) -> tuple[Any, Any]:
        seed_globals(0)
        for source in self.sources:
            seed_source(source, 0)
        return self.env.reset(seed=0)

    def after_reset(self) -> list[dict[str, Tree]]:
        self.reset()
        return describe(self.env, METHODS, original=self.original).trees

    def play(self) -> str:
        """A digest of the observations, rewards and endings of some steps with fixed random numbers."""
        env = self.env
        chooser = random.Random(0)
        seen = []
        labels = action_labels(env.action_space)
        ask_mask = mask_method(env)
        action = action_maker(env.action_space, labels)
        observation, info = self.reset()
        with suppress(Exception):  # Running the environment in earnest says what is wrong, and where.
            for _ in range(_TRIAL_STEPS):
                mask = ask_mask() if ask_mask else given_mask(observation, info)
                allowed: Any = range(len(labels))
                if mask is not None:
                    allowed = np.flatnonzero(joint_mask(mask, env.action_space, self.masks))
                choice = int(allowed[int(chooser.random() * len(allowed))])
                observation, reward, terminated, truncated, info = env.step(action(choice))
                seen.append(digest_of(describe_value(_rounded((observation, reward, terminated, truncated)))))
                if terminated or truncated:
                    observation, info = env.reset()
        return digest_of(repr(seen))


def _rounded(value: Any) -> Any:
    """`value` without the last bits of its floats, in which machines differ."""
    if isinstance(value, tuple | dict):
        return [_rounded(part) for part in (value.values() if isinstance(value, dict) else value)]
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array
    fraction, exponent = np.frexp(array)
    return fraction.astype(np.float16), exponent
