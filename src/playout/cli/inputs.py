"""What the verbs read from the command line: a problem, a policy, states and numbers."""

import ast
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import click

import playout as po
from playout.errors import PlayoutError
from playout.util.options import WORDS, whole

Command = Callable[..., Any]
POLICY_HELP = '"random", "optimal", a saved policy, a table (policy.csv) or a function (file.py:name).'


def literal(text: str) -> Any:
    """The Python value that `text` spells, such as 4, 0.5, true or (1, 2); otherwise the text itself."""
    try:
        return WORDS[text.lower()] if text.lower() in WORDS else ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


def read_state(text: str | None) -> Any:
    """The state that `text` spells, as a literal or as playout prints it: Shelf(on_hand=3, arriving=5)."""
    from playout.io.cells import label

    def by_name(value: Any) -> Any:
        if hasattr(value, "_asdict"):
            return {name: by_name(item) for name, item in value._asdict().items()}
        return tuple(map(by_name, value)) if type(value) is tuple else value

    if text is None:
        return None
    state = literal(text)
    return by_name(label(text)) if state is text else state


def assignments(texts: Iterable[str], option: str) -> dict[str, Any]:
    """The names and values in repeated `option name=value` arguments."""
    values = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = name.strip().replace("-", "_")
        if not (equals and name.isidentifier()):
            raise PlayoutError(f"{option} takes name=value, not {text!r}.")
        values[name] = literal(value)
    return values


class Count(click.ParamType):
    """A whole number, which may be written 1e6 or 1_000_000."""

    name = "n"

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return whole(param.opts[0] if param else "A count", literal(str(value)), self.least)


COUNT = Count()
seed_option = click.option("--seed", type=Count(0), help="Fixes the result.")
policy_option = click.option("--policy", required=True, metavar="POLICY", help=POLICY_HELP)
start_option = click.option(
    "--start", metavar="STATE", help='Begin every episode in this state, such as "(13, 2, 1)".'
)


def problem_options(command: Command) -> Command:
    """Add PROBLEM and the options that change it. The command receives the loaded `problem`."""

    @click.argument("problem")
    @click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a parameter.")
    @click.option("--discount", type=float, help="Optimise the discounted total.")
    @click.option("--horizon", metavar="N|none", help="Count this many steps only.")
    @click.option("--average/--no-average", default=None, help="Optimise the long-run mean per step.")
    @click.option("--time-limit", metavar="N|none", help="Cut simulated episodes after this many steps.")
    @click.option("--minimize/--no-minimize", default=None, help="Read the problem's numbers as costs.")
    @functools.wraps(command)
    def with_problem(problem: str, settings: tuple[str, ...], **options: Any) -> Any:
        changes = assignments(settings, "--set")
        for name in "discount", "horizon", "average", "time_limit", "minimize":
            if (value := options.pop(name)) is not None:
                changes[name] = literal(str(value))
        return command(problem=po.problem(problem, **changes), **options)

    return with_problem


def read_policy(text: str, problem: Any) -> Any:
    """The policy that an argument names: see `POLICY_HELP`."""
    from playout.problems.scripts import is_script, load_script

    if text == "random":
        return text
    if text == "optimal":
        return po.solve(problem).policy
    if is_script(text):
        if (found := load_script(text)[1]) is None:
            raise PlayoutError(f"Say which function in {text} is the policy: {text}:name.")
        return found
    if not os.path.exists(text):
        raise PlayoutError(f"There is no file {text}. A policy is {POLICY_HELP}")
    return po.load(text, problem)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults apply to the others."""
    return {name: value for name, value in options.items() if value is not None}
