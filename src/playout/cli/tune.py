"""`playout tune`."""

import re
from typing import Any

import click
import numpy as np

import playout as po
from playout.cli.compare import connected
from playout.cli.inputs import COUNT, given, literal, problem_options, read_policy, seed_option
from playout.cli.outputs import result_options
from playout.errors import PlayoutError

FORMS = (
    "a range, level=10..60; choices, mode=a,b,c; or a start, rate=0.5, weights=[1.0,0.5] or weights=zeros(10)"
)


@click.command("tune")
@result_options("csv", "report")
@problem_options
@click.option("--policy", "--rule", "rule", required=True, metavar="FILE.py:NAME", help="The rule to tune.")
@click.option(
    "-p", "--parameter", "texts", multiple=True, required=True, metavar="NAME=...", help=f"Give {FORMS}."
)
@click.option("--seconds", type=float, help="Take at most this long.")
@click.option("--steps", type=COUNT, help="Search for at most about this many steps.")
@click.option("--opponent", metavar="POLICY", help="In a game, whom the rule plays.  [default: random]")
@click.option("--confidence", type=float, help="The interval's coverage.  [default: 0.95]")
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@seed_option
def command(
    problem: Any, rule: str, texts: tuple[str, ...], opponent: str | None, cluster: str | None, **options: Any
) -> Any:
    """Find the best numbers for a rule on PROBLEM, and score them afresh. --csv writes all that was tried."""
    parameters = dict(map(read_parameter, texts))
    if len(parameters) < len(texts):
        raise PlayoutError("--parameter names the same parameter twice.")
    options["opponent"] = opponent and read_policy(opponent, problem)
    with connected(cluster) as executor:
        return po.tune(problem, read_policy(rule, problem), parameters, executor=executor, **given(**options))


def read_parameter(text: str) -> tuple[str, Any]:
    """A name and what `po.tune` takes for it: see `FORMS`."""
    name, _, values = (part.strip() for part in text.partition("="))
    name = name.replace("-", "_")
    if not (name.isidentifier() and values):
        raise PlayoutError(f"--parameter takes {FORMS}; not {text!r}.")
    if ".." in values:
        return name, tuple(map(_number_or_array, values.split("..")))
    if "," in values and not values.endswith(("]", ")")):
        return name, {literal(value.strip()) for value in values.strip("{}").split(",") if value.strip()}
    return name, _number_or_array(values)


def _number_or_array(text: str) -> Any:
    if zeros := re.fullmatch(r"zeros\((\d{1,6})\)", text.strip()):
        return np.zeros(int(zeros[1]))
    value = literal(text)
    try:
        return np.array(value) if isinstance(value, list) else value
    except ValueError:
        raise PlayoutError(f"The rows of {text} differ in length.") from None
