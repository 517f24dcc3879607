"""`playout compare`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import playout as po
from playout.cli.inputs import (
    COUNT,
    POLICY_HELP,
    Count,
    given,
    literal,
    problem_options,
    read_policy,
    seed_option,
)
from playout.cli.outputs import result_options
from playout.errors import PlayoutError
from playout.experiments.registry import offered_to

METHOD_HELP = f'{offered_to("compare")}, or an agent as FILE.py:CLASS; perhaps with options: "sarsa(n=4)".'


@click.command("compare")
@result_options("save", "csv", "report")
@problem_options
@click.option("--policy", "policies", multiple=True, metavar="POLICY", help=f"Add an entry: {POLICY_HELP}")
@click.option("--method", "methods", multiple=True, metavar="METHOD", help=f"Add an entry: {METHOD_HELP}")
@click.option(
    "--grid", "grids", multiple=True, metavar="NAME=A,B,C", help="Tune an option; 10..20 is a range."
)
@click.option("--seeds", type=COUNT, help="Train each method this many times.  [default: 5]")
@click.option("--train-steps", type=COUNT, help="Train each method for this many steps.")
@click.option("--episodes", type=COUNT, help="Score on this many episodes.")
@click.option("--steps", type=COUNT, help="Score on about this many steps.")
@click.option("--exact", is_flag=True, help="Score from the table whatever can be.")
@click.option("--opponent", metavar="POLICY", help="In a game, whom every entry plays.  [default: random]")
@click.option("--return-range", type=(float, float), metavar="LOW HIGH", help="What an episode can earn.")
@click.option("--confidence", type=float, help="The intervals' coverage.  [default: 0.95]")
@click.option("--max-states", type=Count(0), help="Seek the optimum up to this size.  [default: 500000]")
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option(
    "--checkpoint", type=click.Path(path_type=Path), metavar="FOLDER", help="Keep finished runs here."
)
@seed_option
def command(
    problem: Any,
    policies: tuple[str, ...],
    methods: tuple[str, ...],
    grids: tuple[str, ...],
    opponent: str | None,
    cluster: str | None,
    **options: Any,
) -> Any:
    """Compare policies and methods on PROBLEM; with none given, the methods that suit it."""
    from playout.experiments.comparing.entries import add_entry
    from playout.experiments.methods import as_method_or_planner

    entries: dict[str, Any] = {}
    for text in policies:
        name = text.rpartition(":")[2] if ".py:" in text else Path(text).name
        add_entry(entries, name, text if text == "optimal" else read_policy(text, problem))
    for text in methods:
        add_entry(
            entries, text, text if text in ("optimal", "random") else as_method_or_planner(text, problem)
        )
    options |= {"grid": dict(map(read_grid, grids)), "opponent": opponent and read_policy(opponent, problem)}
    with connected(cluster) as executor:
        comparison = po.compare(problem, entries, executor=executor, **given(**options))
    if comparison.best is None:
        raise PlayoutError("\n".join(f"{row.name} failed: {row.error}" for row in comparison.rows))
    return comparison


def read_grid(text: str) -> tuple[str, Any]:
    """`name=a,b,c`, or `name=first..last` for whole numbers."""
    name, _, values = text.partition("=")
    name = name.strip().replace("-", "_")
    if not (name.isidentifier() and values.strip()):
        raise PlayoutError(f"--grid takes name=a,b,c or name=first..last, not {text!r}.")
    if ends := re.fullmatch(r"\s*(-?\d{1,18})\.\.(-?\d{1,18})\s*", values):
        return name, range(int(ends[1]), int(ends[2]) + 1)
    return name, [literal(value.strip()) for value in re.split(r",(?![^()]*\))", values) if value.strip()]


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A Dask client, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise PlayoutError("--cluster needs Dask: pip install 'playout[cluster]'.") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PlayoutError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client
