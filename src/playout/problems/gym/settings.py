"""An environment's attributes, carried over to another that was made in the same way.

Making an environment again does not give the same problem if it drew a map, or if the user has changed it since.
"""

import io
import pickle
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import cloudpickle
from gymnasium import Wrapper
from gymnasium.utils import EzPickle

from playout.problems.gym.wrappers import layers, wrappers
from playout.problems.identity.description import Description, Tree, digest_of

STEPPING = "step", "observation", "reward", "action", "action_masks"
METHODS = "reset", *STEPPING
_before_play: dict[int, dict[str, Tree]] = {}  # By id(layer), as an environment need not be hashable.
_BOOKKEEPING = "env", "spec", "_cached_spec", "_saved_kwargs", "_np_random", "_np_random_seed", "render_mode"


def describe(
    env: Any, methods: Iterable[str] | None = None, skip: Iterable[str] = (), original: Any = None
) -> Description:
    """A tree for each of the `layers`. A function in a copy may still refer to the `original`."""
    chain = layers(env)
    base = env.unwrapped
    ignored = {*_BOOKKEEPING, *skip}
    if isinstance(base, EzPickle):  # It builds its physics engine from its arguments.
        plain = "builtins", "numpy"
        ignored |= {name for name, value in vars(base).items() if type(value).__module__ not in plain}
    aliases = wrappers(env) + ([] if original is None else [*wrappers(original), original.unwrapped])
    description = Description(chain, methods, ignored, aliases)
    if isinstance(base, EzPickle):
        description.unreadable.clear()
    return description


def note_before_play(env: Any) -> None:
    """Call this before stepping an environment that the user holds."""
    chain = layers(env)
    if any(id(layer) not in _before_play for layer in chain):
        for layer, tree in zip(chain, describe(env, METHODS).trees):
            if _before_play.setdefault(id(layer), tree) is tree:
                weakref.finalize(layer, _before_play.pop, id(layer))


def as_before_play(layer: Any, now: Tree) -> Any:
    """The layer's tree from before playout first stepped it, or `now` if it never has."""
    return _before_play.get(id(layer), now)


class Settings:
    """The attributes of `env`. A pickle of this holds those that can be pickled, without `env` itself."""

    def __init__(self, env: Any) -> None:
        self.layers = layers(env)
        self.classes = [type(layer).__name__ for layer in self.layers]
        self.env = env
        self.digests: dict[tuple[int, str], str] = {}
        self.pickles: dict[tuple[int, str], bytes | None] = {}

    def apply(self, other: Any) -> bool:
        """Give `other` those that it lacks. False if it has other wrappers, so that this cannot be done."""
        chain = layers(other)
        if [type(layer).__name__ for layer in chain] != self.classes:
            return False
        same = _plainly_same(self.env, other) if self.env is not None else set()
        wanted = _digests(self.env, same) if self.env is not None else self.digests
        present = _digests(other, same)
        for (depth, name), digest in wanted.items():
            if digest != present.get((depth, name)) and (pickled := self._pickled(depth, name)):
                vars(chain[depth])[name] = _Unpickler(pickled, chain).load()
        return True

    def _pickled(self, depth: int, name: str) -> bytes | None:
        """None for such things as a connection, of which each environment keeps its own."""
        if (depth, name) not in self.pickles:
            self.pickles[depth, name] = None
            with suppress(Exception):
                _Pickler(file := io.BytesIO(), self.layers).dump(vars(self.layers[depth])[name])
                self.pickles[depth, name] = file.getvalue()
        return self.pickles[depth, name]

    def __getstate__(self) -> dict[str, Any]:
        digests = _digests(self.env)
        for depth, name in digests:
            self._pickled(depth, name)
        return vars(self) | {"env": None, "layers": [], "digests": digests}


def _plainly_same(env: Any, other: Any) -> set[str]:
    """Names of large containers, such as a table `P`, that are equal in both. Pickle shows that far sooner."""
    own = vars(env.unwrapped)
    others = vars(other.unwrapped)
    same = set()
    for name, value in own.items():
        if type(value) in (dict, list) and not any(name in vars(layer) for layer in wrappers(env)):
            with suppress(Exception):
                if value is others[name] or pickle.dumps(value) == pickle.dumps(others[name]):
                    same.add(name)
    return same


def _digests(env: Any, skip: Iterable[str] = ()) -> dict[tuple[int, str], str]:
    trees: list[dict[str, Tree]] = describe(env, skip=skip).trees
    return {
        (depth, name): digest_of(tree[name])
        for depth, (layer, tree) in enumerate(zip(layers(env), trees))
        for name in tree
        if name in vars(layer)
    }


class _Pickler(cloudpickle.Pickler):
    """A value that refers to its environment will refer to the one that it is given to."""

    def __init__(self, file: io.BytesIO, chain: list[Any]) -> None:
        super().__init__(file)
        self.depths = {id(layer): depth for depth, layer in enumerate(chain)}

    def persistent_id(self, value: Any) -> int | None:
        while isinstance(value, Wrapper) and id(value) not in self.depths:
            value = value.env
        return self.depths.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, chain: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.chain = chain

    def persistent_load(self, depth: int) -> Any:
        return self.chain[depth]
