"""`playout solve`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, given, literal, problem_options
from playout.cli.outputs import result_options
from playout.errors import PlayoutError
from playout.util.options import whole

_SPACINGS: tuple[list[str], ...] = [], ["even"], ["geometric"]
_MAX_POINTS = 20_000_000


@click.command("solve")
@result_options("save", "csv", "report")
@problem_options
@click.option("--method", type=click.Choice(["auto", "value-iteration", "policy-iteration"]), default="auto")
@click.option("--tolerance", type=float, help="The largest error allowed in the values.  [default: 1e-6]")
@click.option(
    "--points",
    multiple=True,
    metavar="FIELD=LOW:HIGH:N",
    help="Put a continuous field on N even points. Add :geometric for geometric ones.",
)
@click.option("--nodes", type=COUNT, help="The outcomes that stand for each continuous draw.")
@click.option("--max-states", type=COUNT, help="Give up if more states than this are reachable.")
def command(problem: Any, points: tuple[str, ...], **options: Any) -> Any:
    """Find PROBLEM's optimal policy and its value, with a bound on the error."""
    return po.solve(problem, **given(points=read_points(points), **options))


def read_points(texts: tuple[str, ...]) -> Any:
    """The `points` that repeated `--points` options spell. A state that is one number needs no field's name."""
    points = {}
    for text in texts:
        name, _, spacing = text.rpartition("=")
        if name.strip() in points:
            raise PlayoutError(f"--points names {name or 'the state'} twice.")
        points[name.strip()] = _spaced(spacing)
    return points[""] if points.keys() == {""} else points or None


def _spaced(text: str) -> Any:
    import numpy as np

    match [literal(part) for part in text.split(":")]:
        case [int() | float() as low, int() | float() as high, count, *kind] if kind in _SPACINGS:
            if (count := whole("The number of points", count, 2)) > _MAX_POINTS:
                raise PlayoutError(f"A field can have at most {_MAX_POINTS:,} points.")
            if kind != ["geometric"]:
                return np.linspace(low, high, count)
            if low * high > 0:
                return np.geomspace(low, high, count)
            raise PlayoutError(f"Geometric points cannot reach or cross 0, as those of {text} would.")
    raise PlayoutError(f"--points takes FIELD=LOW:HIGH:N or FIELD=LOW:HIGH:N:geometric, not {text!r}.")
