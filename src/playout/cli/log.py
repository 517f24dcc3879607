"""`playout log`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, given, seed_option
from playout.cli.outputs import result_options
from playout.errors import PlayoutError


def _column(name: str, help: str, several: bool = False) -> Any:
    def split(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str] | None:
        return [name.strip() for value in values for name in value.split(",")] or None

    extras: dict[str, Any] = {"multiple": True, "callback": split} if several else {}
    return click.option(f"--{name}", metavar="COLUMNS" if several else "COLUMN", help=help, **extras)


def column_options(command: Any) -> Any:
    """Add the options that name a log's columns."""
    options = [
        _column(
            "episode", "Which episode a row is of. Without one, a done flag or the steps split the rows."
        ),
        _column("step", "A step number or a time, to order an episode's rows by."),
        _column("state", "The state; several are separated by commas.", several=True),
        _column("action", "The action taken.", several=True),
        _column("reward", "The reward."),
        _column("cost", "In place of --reward: the cost, of which less is better."),
        _column("probability", "The logging policy's probability of the action taken."),
        _column("next-state", "The state that followed.", several=True),
        _column("done", "Whether the episode ended."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("log")
@result_options("save", "csv", "report")
@click.argument("log")
@click.option("--policy", help="The new policy: a table, a saved policy, file.py:function, or random.")
@_column("target", "In place of --policy: the new policy's probability of each logged action.")
@click.option("--improve", is_flag=True, help="Learn a policy from some episodes and judge it on the others.")
@click.option("--discount", type=float)
@click.option(
    "--reward-range", type=(float, float), metavar="LOW HIGH", help="What one step can pay, or cost."
)
@click.option(
    "--return-range", type=(float, float), metavar="LOW HIGH", help="What one episode can pay, or cost."
)
@click.option("--confidence", type=float, help="The intervals' coverage.  [default: 0.95]")
@click.option("--estimate-probabilities", is_flag=True, help="Count the logging probabilities from the log.")
@column_options
@click.option(
    "--min-visits", type=COUNT, help="With --improve: visits before an action counts.  [default: 10]"
)
@click.option(
    "--held-out", type=float, help="With --improve: the share of episodes that judge.  [default: 0.5]"
)
@seed_option
def command(log: str, improve: bool, **options: Any) -> Any:
    """Judge a new policy from LOG, a CSV, TSV, Excel, Parquet or JSON Lines file of past decisions."""
    options = given(**options)
    if improve + ("policy" in options) + ("target" in options) != 1:
        raise PlayoutError("Give one of --policy, --target and --improve.")
    if improve:
        return po.improve_log(log, **options)
    if click.get_current_context().params["save"] or options.keys() & {"min_visits", "held_out"}:
        raise PlayoutError("--save, --min-visits and --held-out go with --improve.")
    options.pop("seed", None)  # Judging draws nothing.
    return po.evaluate_log(log, **options)
