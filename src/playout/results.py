"""What every result shares: how it prints in a terminal and a notebook, and its JSON form."""

from __future__ import annotations

import dataclasses
import enum
import html
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Grid:
    """A small table of ready text."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines)]
        padded = ("  " + "  ".join(map(str.rjust, line, widths)) for line in lines)
        return "\n".join(filter(None, [self.caption, *map(str.rstrip, padded)]))

    def html(self) -> str:
        body = "".join(_html_row("td", row) for row in self.rows)
        caption = f"<caption>{html.escape(self.caption)}</caption>" if self.caption else ""
        return f"<table>{caption}<thead>{_html_row('th', self.header)}</thead><tbody>{body}</tbody></table>"


@dataclasses.dataclass(frozen=True)
class Summary:
    """A result in words: a title, labelled facts, small tables and closing sentences."""

    title: str
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    grids: Sequence[Grid] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        width = max(map(len, self.facts), default=0)
        head = "\n".join([self.title, *(f"  {name:{width}}  {fact}" for name, fact in self.facts.items())])
        return "\n\n".join(filter(None, [head, *(grid.text() for grid in self.grids), "\n".join(self.notes)]))

    def html(self) -> str:
        facts = "".join(_html_row("td", fact) for fact in self.facts.items())
        parts = [
            f"<p><strong>{html.escape(self.title)}</strong></p>",
            f'<table class="facts">{facts}</table>',
        ]
        parts += [grid.html() for grid in self.grids] + [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return f'<div class="playout">{"".join(parts)}</div>'


class Summarised(ABC):
    """Something that prints as its summary."""

    @abstractmethod
    def summary(self) -> Summary:
        """Its title, facts, tables and notes, from which it prints."""

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()


class Result(Summarised):
    """The answer to one call. A dataclass that derives from it needs `repr=False`."""

    exported: ClassVar[tuple[str, ...]]
    """The attributes that `to_dict`, and so `--json`, gives."""

    options: Mapping[str, Any]
    """What is needed to repeat the call: the problem, its objective, the options and any seed."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as a table."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON values, by attribute name."""
        return {name: plain(getattr(self, name)) for name in (*self.exported, "options")}


def plain(value: Any) -> Any:
    """`value` made of dicts, lists, text and finite numbers. NaN and infinity become None."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    for method in "to_dict", "_asdict", "tolist":
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if dataclasses.is_dataclass(type(value)) and not type(value).__module__.startswith("playout."):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}  # A state.
    if isinstance(value, Mapping):
        return {
            str(key.name if isinstance(key, enum.Enum) else key): plain(item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return getattr(value, "__name__", None) or repr(value)


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
