"""`playout solve`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, given, problem_options
from playout.cli.outputs import result_options


@click.command("solve")
@result_options("save", "csv", "report")
@problem_options
@click.option("--method", type=click.Choice(["auto", "value-iteration", "policy-iteration"]), default="auto")
@click.option("--tolerance", type=float, help="The largest error allowed in the values.  [default: 1e-6]")
@click.option("--max-states", type=COUNT, help="Give up if more states than this are reachable.")
def command(problem: Any, **options: Any) -> Any:
    """Find PROBLEM's optimal policy and its value, with a bound on the error."""
    return po.solve(problem, **given(**options))
