"""The top of a search tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from playout.display.panel import BLUE, INK, ORANGE, Panel, label, legend
from playout.mcts.result import Branch, Search

WIDTHS = 5, 3, 2  # The most branches shown under a node, level by level.
RARE = 0.03  # A branch with less of the visits than this is not opened.


class Node(NamedTuple):
    branch: Branch
    level: int
    row: float
    children: list["Node"]


def tree_panel(search: Search) -> Panel:
    total = max(sum(branch.visits for branch in search.tree), 1)
    top, rows = _place(search.tree, 0, 0, total)
    nodes = list(_all(top))
    noise = 1e-12 * max((abs(node.branch.q) for node in nodes), default=0)
    players = sorted({node.branch.player for node in nodes})

    def link(ax: Axes, start: tuple[float, float], children: Sequence[Node]) -> None:
        for child in children:
            along = np.linspace(0, 1, 24)
            xs = start[0] + (child.level + 0.45 - start[0]) * along
            ys = start[1] + (child.row - start[1]) * along**2 * (3 - 2 * along)
            width = 0.6 + 8 * child.branch.visits / total
            ax.plot(xs, ys, color=_color(child), linewidth=width, alpha=0.5, solid_capstyle="butt")

    def draw(ax: Axes) -> None:
        middle = (top[0].row + top[-1].row) / 2 if top else 0
        link(ax, (0, middle), top)
        ax.plot(0, middle, "o", color=INK, markersize=9, clip_on=False)
        for node in nodes:
            branch = node.branch
            link(ax, (node.level + 0.9, node.row), node.children)
            text = f"{label(branch.action, 14)}\n{branch.visits:,} · {branch.q if abs(branch.q) > noise else 0:.3g}"
            box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": _color(node)}
            weight = "bold" if any(branch is step for step in search.line) else "normal"
            ax.text(
                node.level + 0.68, node.row, text, size=7.5, ha="center", va="center", bbox=box, weight=weight
            )
        ax.set(
            xlim=(0, 1.1 + max((node.level for node in nodes), default=0)), ylim=(max(rows, 1) - 0.4, -0.6)
        )
        ax.set_axis_off()
        if len(players) > 1:
            handles = [Line2D([], [], color=color, linewidth=3) for color in (BLUE, ORANGE)]
            legend(ax, handles, ["player 0", "player 1"], gap=0)

    remark = "action, visits · q; the principal line is in bold"
    if any(node.branch.outcomes > 1 and node.children for node in nodes):
        remark += "; after chance, the commonest outcome"
    return Panel("tree", "The most visited branches", draw, remark, max(1.1 + 0.42 * rows, 2.2))


def _place(branches: Sequence[Branch], level: int, row: int, total: int) -> tuple[list[Node], int]:
    """Give each leaf the next free row, and centre each parent on its children."""
    nodes = []
    for rank, branch in enumerate(branches[: WIDTHS[level]]):
        is_open = rank < len(WIDTHS) - 1 - level and branch.visits >= RARE * total
        children, after = _place(branch.branches, level + 1, row, total) if is_open else ([], row)
        nodes.append(
            Node(branch, level, (children[0].row + children[-1].row) / 2 if children else row, children)
        )
        row = max(after, row + 1)
    return nodes, row


def _all(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _all(node.children)


def _color(node: Node) -> str:
    return ORANGE if node.branch.player else BLUE
