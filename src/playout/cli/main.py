"""The `playout` command. A verb's module, `playout.cli.VERB`, loads only when that verb is run."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from playout.errors import PlayoutError
from playout.parallel.interrupts import hearing_ctrl_c

VERBS = {
    "solve": "Find the optimal policy and its value exactly.",
    "evaluate": "Score a policy, by simulation or exactly.",
    "predict": "Find what a policy is worth in each state.",
    "learn": "Learn a policy from experience.",
    "learn-from": "Apply a learning method's updates to logged episodes.",
    "plan": "Choose actions by Monte Carlo tree search.",
    "compare": "Compare policies and methods, against the optimum where it is known.",
    "tune": "Find the best numbers for a rule.",
    "check": "Look for modelling mistakes, and say which methods apply.",
    "log": "Judge a new policy from a log of past decisions.",
    "list": "Show the ready-made problems.",
}
INTERRUPTED = 130  # The shell's status for Ctrl-C.


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"playout.cli.{name.replace('-', '_')}").command if name in VERBS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(VERBS.items()))


@click.group(cls=Verbs, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="playout")
@click.pass_context
def playout(context: click.Context) -> None:
    """Solve, learn or plan in a sequential decision problem, or judge a policy from logs.

    A PROBLEM is a Python file (model.py or model.py:Class), a table (table.csv), a Gymnasium id, or a name
    from `playout list`.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line and exit: with status 1 and one message for anything that is the user's to fix."""
    # The process is ours. Collecting Numba's lasting objects is a quarter of a small run.
    if arguments is None:
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    with warnings.catch_warnings(), hearing_ctrl_c():
        warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
        try:
            sys.exit(playout.main(arguments, "playout", standalone_mode=False) or 0)
        except click.ClickException as error:
            error.show()
        except PlayoutError as error:
            click.echo(f"Error: {error}", err=True)
        except MemoryError:
            click.echo("Error: this needs more memory than the machine has.", err=True)
        except OSError as error:  # Such as a full disk behind stdout.
            click.echo(f"Error: {error}", err=True)
        except (click.Abort, KeyboardInterrupt) as stop:
            if isinstance(stop.__cause__, EOFError):  # Click takes any for the end of a prompt's input.
                raise stop.__cause__ from None
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
    sys.exit(1)
