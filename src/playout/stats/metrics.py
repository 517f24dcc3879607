"""A model's named metrics, as estimates that are worked out when they are first read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from playout.errors import UnknownStateError

if TYPE_CHECKING:
    from playout.stats.estimate import Estimate


class Metrics(Mapping[str, "Estimate"]):
    """Each metric's estimate by its name. A subclass says how one is found, and how two are divided."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = tuple(names)
        self._found: dict[str, Estimate] = {}

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.names:
            listed = f"There are {', '.join(self.names)}." if self.names else "The model's step returns none."
            raise UnknownStateError(f"There is no metric {name!r}. {listed}")
        if name not in self._found:
            self._found[name] = self._estimate(name)
            self._found[name].title = f"Metric {name}"
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {estimate.brief()}" for name, estimate in self.items()) + "}"

    def ratio(self, numerator: str, denominator: str) -> Estimate:
        """One metric's mean over another's."""
        from playout.stats.estimate import Estimate

        top, bottom = self[numerator], self[denominator]
        if bottom.mean == 0 or math.isnan(top.mean + bottom.mean):
            notes = [f"{denominator} is 0." if bottom.mean == 0 else "", *top.notes, *bottom.notes]
            ratio = Estimate(math.nan, -math.inf, math.inf, top.confidence, notes=list(filter(None, notes)))
        else:
            ratio = self._ratio(numerator, denominator)
        ratio.title = f"Ratio of {numerator} to {denominator}"
        return ratio

    def columns(self, taken: Sequence[str]) -> dict[str, float]:
        """Each metric's mean and interval, as columns of a table that has the `taken` ones already."""
        return {
            column_name(name, taken) + suffix: figure
            for name, estimate in self.items()
            for suffix, figure in (("", estimate.mean), ("_low", estimate.low), ("_high", estimate.high))
        }

    def _estimate(self, name: str) -> Estimate:
        raise NotImplementedError

    def _ratio(self, numerator: str, denominator: str) -> Estimate:
        raise NotImplementedError


def column_name(name: str, taken: Sequence[str]) -> str:
    """A metric's column: its name, unless that is taken."""
    return f"metric_{name}" if name in taken else name
