"""`playout plan`."""

from __future__ import annotations

from typing import Any

import click

import playout as po
from playout.cli.inputs import (
    COUNT,
    POLICY_HELP,
    Count,
    given,
    problem_options,
    read_policy,
    read_state,
    seed_option,
)
from playout.cli.outputs import result_options
from playout.errors import PlayoutError


@click.command("plan")
@result_options("csv", "report")
@problem_options
@click.option("--state", help="Plan from this state, such as '(3, 5)'.  [default: a start]")
@click.option("--after", metavar="ACTIONS", help="Take these actions first, such as 3,3,4.")
@click.option("--simulations", type=COUNT, help="Stop after this many.  [default: 10,000]")
@click.option("--seconds", type=float, help="Stop after this long.")
@click.option("--tolerance", type=float, help="Stop once the root's values have settled this closely.")
@click.option("--exploration", type=float, help="The c of UCB.  [default: follows the returns' scale]")
@click.option("--rollout", metavar="POLICY", help=f"What acts beyond the tree. {POLICY_HELP}")
@click.option("--leaf-value", metavar="FILE.py:NAME", help="A function that gives a state's value.")
@click.option("--guide", metavar="FILE", help="A network that `learn --method self-play` saved.")
@click.option("--max-depth", type=COUNT, help="The most steps in the tree.")
@click.option("--rollout-depth", type=Count(0), help="The most steps beyond it.")
@click.option("--threads", type=COUNT, help="How many threads share each search.  [default: 1]")
@click.option("--max-memory", type=COUNT, help="The bytes at which the tree stops growing.  [default: 1 GiB]")
@click.option("--play", is_flag=True, help="Play whole episodes; in a game, against you.")
@click.option(
    "--side", type=click.Choice(["first", "second", "none"]), help="Yours in a game.  [default: first]"
)
@click.option("--episodes", type=COUNT, help="How many to play.  [default: 1]")
@click.option("--steps", type=COUNT, help="Cut each after this many.  [default: 100 if it may never end]")
@seed_option
def command(
    problem: Any,
    state: str | None,
    after: str | None,
    play: bool,
    side: str | None,
    episodes: int | None,
    steps: int | None,
    rollout: str | None,
    leaf_value: str | None,
    **options: Any,
) -> Any:
    """Choose an action in PROBLEM by Monte Carlo tree search, and show what the search found."""
    from playout.cli.playing import PlannedEpisode, play_episodes

    if not play and (side or episodes or steps):
        raise PlayoutError("--side, --episodes and --steps go with --play.")
    planner = po.MCTS(
        problem,
        rollout=rollout and read_policy(rollout, problem),
        leaf_value=leaf_value and _function(leaf_value),
        **given(**options),
    )
    if side and not planner.task.is_game:
        raise PlayoutError(f"--side is for games, and {planner.task.name} has one player.")

    def begin(number: int) -> PlannedEpisode:
        episode = PlannedEpisode(
            planner, number, None if state is None else planner.task.place(read_state(state))
        )
        episode.take_all(after or "")
        return episode

    return play_episodes(begin, episodes or 1, steps, side or "first") if play else begin(0).search()


def _function(text: str) -> Any:
    from playout.problems.scripts import is_script, load_script

    if not is_script(text) or (found := load_script(text)[1]) is None:
        raise PlayoutError(f"--leaf-value takes FILE.py:NAME, not {text!r}.")
    return found
