"""`playout predict`."""

from typing import Any

import click

import playout as po
from playout.cli.inputs import (
    COUNT,
    given,
    policy_option,
    problem_options,
    read_policy,
    read_state,
    seed_option,
    start_option,
)
from playout.cli.learn import keep_updates_option, method_option, read_method, updates_to_keep
from playout.cli.outputs import result_options
from playout.experiments.registry import offered_to


@click.command("predict")
@result_options("csv", "updates", "report")
@problem_options
@policy_option
@click.option("--method", default="exact", show_default=True, help=f"One of exact, {offered_to('predict')}.")
@method_option
@click.option("--episodes", type=COUNT, help="Learn from this many episodes.")
@click.option("--steps", type=COUNT, help="Learn from this many steps.")
@start_option
@click.option("--max-states", type=COUNT, help="If exact, give up when more states than this are reachable.")
@keep_updates_option
@seed_option
def command(
    problem: Any, policy: str, method: str, changes: tuple[str, ...], start: str | None, **options: Any
) -> Any:
    """Find what a policy is worth in each of PROBLEM's states."""
    if method == "exact" and changes:
        raise po.PlayoutError(
            "--option is for a method that samples: add --method monte-carlo or --method td."
        )
    chosen = None if method == "exact" else read_method(method, changes, problem)
    options["start"] = read_state(start)
    options["keep_updates"] = updates_to_keep(options["keep_updates"])
    return po.predict(problem, read_policy(policy, problem), chosen, **given(**options))
