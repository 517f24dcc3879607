"""`po.plot`: any result as a Matplotlib figure."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from playout.display.dispatch import panels_of
from playout.display.panel import compose
from playout.display.slices import View
from playout.errors import PlayoutError
from playout.typing import ProblemLike
from playout.util.options import one_of, whole


def plot(
    result: Any,
    kind: str | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    step: int | None = None,
    action: Any = None,
    problem: ProblemLike | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a result, a policy or a table of values.

    Parameters
    ----------
    result
        What to draw. Several runs, or several estimates, share their axes if given in a list or by name in a dict.
        A list of a solution's `iterates` is drawn as a row.
    kind : {"policy", "value", "curve", "intervals", "differences", "tuning", "tree", "weights"}, optional
        Keep only the panels of this kind.
    x, y : str, optional
        The state fields on a map's axes; by default the two with the most values.
    at : dict, optional
        `{field: value}` for other fields. Those left open are held where the policy is most often. A range or a list of
        values narrows a field without holding it.
    step : int, optional
        The step to show under a horizon; by default the first, or all if the state has one field.
    action : optional
        The column of a Q-table to show, in place of the greatest.
    problem : ProblemLike, optional
        Where the states come from, for a policy that is not a table.
    title : str, optional
        A heading in place of each panel's own.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel in.

    Returns
    -------
    matplotlib.figure.Figure
        It is not pyplot's: save it with `savefig`, or leave it last in a notebook's cell.

    Raises
    ------
    PlayoutError
        If there is nothing to draw, the states lack a field that is named, or `ax` is given for several panels.

    Examples
    --------
    >>> import playout as po
    >>> figure = po.plot(po.solve("gambler"), "value")
    >>> figure.axes[0].get_ylabel()
    'value'
    """
    if not isinstance(at, Mapping | None):
        raise PlayoutError(f"at takes {{field: value}}, not {at!r}.")
    panels = panels_of(
        result, View(x, y, at, None if step is None else whole("step", step, 0), action, problem)
    )
    if not panels:
        raise PlayoutError(f"This {type(result).__name__} has nothing to draw. Print it instead.")
    if kind is not None:
        one_of("kind", kind, tuple(dict.fromkeys(panel.kind for panel in panels)))
        panels = [panel for panel in panels if panel.kind == kind]
    if title is not None:
        panels = [dataclasses.replace(panel, title=title) for panel in panels]
    if ax is None:
        return compose(panels)
    if len(panels) > 1:
        found = "; ".join(
            panel.kind if kind is None else f"{panel.kind} ({panel.remark})" for panel in panels
        )
        raise PlayoutError(
            f"ax holds one panel, and there are {len(panels)}: {found}. Choose with kind= and at=."
        )
    panels[0].paint(ax)
    return ax.get_figure(root=True)  # type: ignore[return-value]
