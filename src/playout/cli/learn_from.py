"""`playout learn-from`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, assignments, given, seed_option
from playout.cli.learn import method_option
from playout.cli.log import column_options
from playout.cli.outputs import result_options


@click.command("learn-from")
@result_options("save", "csv", "updates", "report")
@click.argument("log")
@click.option("--method", required=True, help="One of monte-carlo, td, q-learning, sarsa.")
@method_option
@click.option("--discount", type=float)
@click.option("--passes", type=COUNT, help="How many times to go over the episodes.  [default: 1]")
@click.option("--batch", is_flag=True, help="In place of --passes: batch updating, to convergence.")
@click.option(
    "--policy", help="A target policy for importance sampling: a table, a saved policy or file.py:function."
)
@column_options
@seed_option
def command(log: str, method: str, changes: tuple[str, ...], batch: bool, **options: Any) -> Any:
    """Apply a method's updates to the episodes in LOG, a file of past decisions. --csv writes the values."""
    from playout.experiments.methods import as_method

    options = given(**options)
    if batch:
        if "passes" in options:
            raise po.PlayoutError("Give --passes or --batch, not both.")
        options["passes"] = None
    return po.learn_from(log, as_method(method, assignments(changes, "--option")), **options)
