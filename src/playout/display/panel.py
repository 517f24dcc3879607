"""A panel is one chart. This lays panels out as a figure, and gives them all one look."""

import enum
import io
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

# After Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#b8b022"
BLUE, ORANGE = COLORS[:2]
INK, GREY, FAINT = "#1f2933", "#66707a", "#e4e7eb"
WIDTH, HEIGHT = 5.2, 3.6  # Of a panel, in inches.
SMALL = 9  # The size of small text, in points.


@dataclass(frozen=True)
class Panel:
    """`draw` fills a pair of axes that is `WIDTH` by `height` inches. `remark` stands under the title."""

    kind: str
    title: str
    draw: Callable[[Axes], Any]
    remark: str = ""
    height: float = HEIGHT
    per_row: int = 2

    def paint(self, ax: Axes) -> None:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_color("#b8c0c8")
        ax.tick_params(color="#b8c0c8", labelcolor=INK, labelsize=SMALL)
        ax.set_axisbelow(True)
        self.draw(ax)
        lines = textwrap.wrap(label(self.remark, 200), 62)
        heading = {"loc": "left", "fontsize": 11, "fontweight": "bold", "color": INK}
        ax.set_title(label(self.title, 46), pad=8 + 11 * len(lines), **heading)  # type: ignore[arg-type]
        note(ax, "\n".join(lines), (0, 1), (0, 5), xycoords="axes fraction", va="bottom", fontsize=8.5)
        for text in ax.findobj(lambda artist: isinstance(artist, Text) and "$" in artist.get_text()):
            text.set(parse_math=False)  # Dollars in the user's names are dollars.


class Picture(Figure):
    """A figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def compose(panels: Sequence[Panel]) -> Figure:
    """The panels, in rows as long as the first one asks for."""
    columns = min(len(panels), panels[0].per_row)
    rows = [panels[i : i + columns] for i in range(0, len(panels), columns)]
    heights = [max(panel.height for panel in row) for row in rows]
    figure = Picture((WIDTH * columns, sum(heights)), dpi=110, layout="constrained")
    cells = figure.add_gridspec(len(heights), columns, height_ratios=heights, wspace=0.04, hspace=0.04)
    for number, panel in enumerate(panels):
        panel.paint(figure.add_subplot(cells[divmod(number, columns)]))
    return figure


def label(value: Any, width: int = 28) -> str:
    """A user's name or value as one line of printable text, shortened in the middle if need be."""
    if isinstance(value, enum.Enum):
        value = value.name
    text = f"{value:g}" if isinstance(value, float) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def note(ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **style: Any) -> Text:
    """Small text, `offset` points from a place."""
    style = {"fontsize": SMALL, "color": GREY, "annotation_clip": False, **style}
    return ax.annotate(text, at, offset, textcoords="offset points", **style)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], gap: float = 4.2) -> None:
    """A key under the axes, where it hides nothing."""
    fits = sum(len(name) + 7 for name in names) <= 60
    columns = len(names) if fits else max(min(len(names), 60 // (max(map(len, names)) + 7)), 1)
    ax.legend(
        handles,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=gap,
        ncols=math.ceil(len(names) / math.ceil(len(names) / columns)),
        frameon=False,
        fontsize=SMALL,
        handlelength=1.4,
        columnspacing=1.4,
    )


def quantity(options: Any) -> str:
    """What a result's numbers measure."""
    is_cost = options.get("minimize")
    if options.get("average"):
        return "cost per step" if is_cost else "reward per step"
    if options.get("discount", 1) < 1:
        return "discounted cost" if is_cost else "discounted return"
    return "total cost" if is_cost else "return"
