"""`playout evaluate`."""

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
from playout.cli.outputs import result_options


@click.command("evaluate")
@result_options("csv", "report")
@problem_options
@policy_option
@click.option("--episodes", type=COUNT, help="Simulate this many episodes.")
@click.option("--steps", type=COUNT, help="Simulate about this many steps.")
@click.option("--exact", is_flag=True, help="Compute the value from the table instead.")
@start_option
@click.option("--opponent", metavar="POLICY", help="In a game, the other player's policy.")
@click.option("--side", type=click.IntRange(0, 1), help="In a game, always be this player.")
@click.option("--return-range", type=(float, float), metavar="LOW HIGH", help="What an episode can earn.")
@click.option("--confidence", type=float, help="The interval's coverage.  [default: 0.95]")
@seed_option
def command(problem: Any, policy: str, opponent: str | None, start: str | None, **options: Any) -> Any:
    """Score a policy on PROBLEM, under its time limit, with an interval."""
    options |= {"start": read_state(start), "opponent": opponent and read_policy(opponent, problem)}
    return po.evaluate(problem, read_policy(policy, problem), **given(**options))
