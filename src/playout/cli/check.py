"""`playout check`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, given, problem_options, seed_option
from playout.cli.outputs import result_options


@click.command("check")
@result_options()
@problem_options
@click.option("--max-states", type=COUNT, help="List at most this many states.  [default: 300000]")
@seed_option
def command(problem: Any, **options: Any) -> Any:
    """Look for modelling mistakes in PROBLEM, and say what each method can do with it.

    The exit status is 1 if it has a fault, and 0 if there are only warnings.
    """
    return po.check(problem, **given(**options))
