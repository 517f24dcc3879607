"""`playout learn`."""

from pathlib import Path
from typing import Any

import click

import playout as po
from playout.cli.inputs import COUNT, assignments, given, problem_options, read_policy, seed_option
from playout.cli.outputs import OutputPath, result_options
from playout.experiments.registry import offered_to

method_option = click.option(
    "-o",
    "--option",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Set one of the method's options, such as n=4, 'epsilon=Linear(1, 0.1)' or behavior=POLICY.",
)
keep_updates_option = click.option(
    "--keep-updates", type=COUNT, help="How many updates --updates writes.  [default: 1000]"
)


def updates_to_keep(count: int | None) -> int | None:
    """The `keep_updates` that --updates and --keep-updates ask for."""
    if click.get_current_context().params["updates"]:
        return count or 1000
    if count:
        raise po.PlayoutError("--keep-updates goes with --updates FILE, which writes them.")
    return None


def read_method(text: str, changes: tuple[str, ...], problem: Any) -> Any:
    """The method that --method and --option describe."""
    from playout.experiments.methods import as_method

    method = as_method(text, assignments(changes, "--option"))
    behavior = getattr(method, "behavior", None)
    if isinstance(behavior, str):
        method = as_method(method, {"behavior": read_policy(behavior, problem)})
    return method


@click.command("learn")
@result_options("save", "csv", "updates", "report")
@problem_options
@click.option(
    "--method",
    default="q-learning",
    show_default=True,
    help=f"{offered_to('learn')}, or an agent as FILE.py:CLASS.",
)
@method_option
@click.option("--episodes", type=COUNT, help="Learn from this many episodes.")
@click.option("--steps", type=COUNT, help="Learn from this many steps.")
@click.option("--seconds", type=float, help="Learn for this long.")
@click.option("--checkpoint", type=OutputPath(), help="Save the run here as it goes, and resume from it.")
@click.option("--checkpoint-every", type=float, metavar="SECONDS", help="How often to save.  [default: 30]")
@click.option(
    "--same-problem", is_flag=True, help="Vouch for what a checkpoint cannot compare in the problem."
)
@keep_updates_option
@seed_option
def command(
    problem: Any, method: str, changes: tuple[str, ...], checkpoint: Path | None, **options: Any
) -> Any:
    """Learn a policy for PROBLEM from experience, and score it. --csv writes the learning curve."""
    options["keep_updates"] = updates_to_keep(options["keep_updates"])
    return po.learn(problem, read_method(method, changes, problem), checkpoint=checkpoint, **given(**options))
