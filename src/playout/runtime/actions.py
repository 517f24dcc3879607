"""A problem's actions: labels for users, indices for kernels."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from playout.errors import PlayoutError, TooLargeError, UnknownStateError
from playout.runtime.codec import Boxed, Codec, Packed
from playout.runtime.layout import Misfit, common_layout

MAX_ACTIONS = 1_000_000


class Actions:
    """`actions[i]` is a label and `actions.index(label)` its index."""

    def __init__(self, labels: Iterable[Any]) -> None:
        if isinstance(labels, set | frozenset) or not hasattr(labels, "__len__"):
            raise PlayoutError(
                f"actions must be a sequence such as range(4) or ['stay', 'go'], not {labels!r}."
            )
        if len(labels) > MAX_ACTIONS:  # type: ignore[arg-type]
            raise TooLargeError(
                f"There are more than {MAX_ACTIONS:,} actions. Split a choice over several steps."
            )
        self.labels = tuple(map(_hashable, labels) if _need_converting(labels) else labels)
        if not self.labels:
            raise PlayoutError("actions is empty: a problem needs at least one action.")
        self._indices = dict(zip(self.labels, itertools.count()))
        if len(self._indices) < len(self.labels):
            raise PlayoutError(f"actions lists {Counter(self.labels).most_common(1)[0][0]!r} more than once.")

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __getitem__(self, index: int) -> Any:
        return self.labels[index]

    def index(self, label: Any) -> int:
        try:
            return self._indices[label]
        except (KeyError, TypeError):
            pass
        if isinstance(label, str) and label == "None" and None in self._indices:  # As a table spells it.
            return self._indices[None]
        try:  # An array for a tuple, or an Enum member's name.
            return self._indices[self.codec.decode(self.codec.encode(label))]
        except KeyError:
            raise UnknownStateError(f"{label!r} is not one of the problem's actions, {self}.") from None

    @functools.cached_property
    def codec(self) -> Codec:
        return self._packed[0] if self._packed else Boxed()

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """The labels in the words of `codec`."""
        return self._packed[1] if self._packed else self.codec.encode_all(self.labels)

    @functools.cached_property
    def _packed(self) -> tuple[Packed, np.ndarray] | None:
        """The codec and the keys, if the labels share a layout. Only packing them all shows that they do."""
        try:
            codec = Packed(common_layout(self.labels))
            return codec, codec.encode_all(self.labels)
        except (Misfit, UnknownStateError):
            return None

    def __repr__(self) -> str:
        shown = [repr(label) for label in self.labels[:9]]
        if len(self) > 9:
            shown[8:] = "...", repr(self.labels[-1])
        return f"[{', '.join(shown)}]"


def _need_converting(labels: Iterable[Any]) -> bool:
    """Whether `_hashable` would change any. Asking of all at once is ten times as fast as converting each."""
    kinds = {*map(type, labels)}
    if any(kind is list or issubclass(kind, np.ndarray | np.generic) for kind in kinds):
        return True
    rows = labels if kinds == {tuple} else (label for label in labels if type(label) is tuple)
    return tuple in kinds and _need_converting([*itertools.chain.from_iterable(rows)])


def _hashable(label: Any) -> Any:
    if isinstance(label, np.ndarray | np.generic):
        label = label.tolist()
    return tuple(map(_hashable, label)) if type(label) in (list, tuple) else label
