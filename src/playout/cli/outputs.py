"""How the verbs hand back a result: as text or JSON, and in files."""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import playout as po
from playout.errors import PlayoutError
from playout.results import Result

Command = Callable[..., Any]


class OutputPath(click.Path):
    """A file to be written, which is refused before the work starts if it cannot be."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        try:
            if path.exists() and not path.is_file():
                raise PlayoutError(f"Cannot write {value!r}: it is not an ordinary file.")
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise PlayoutError(f"Cannot write {value}: {error.strerror}.") from error
        return path


def write_table(result: Result, path: Path) -> None:
    from playout.io.writing import write_csv

    frame = result.to_frame()
    write_csv(path, frame.reset_index() if any(frame.index.names) else frame)


def write_updates(result: Any, path: Path) -> None:
    from playout.io.writing import write_csv

    write_csv(path, result.updates)


WRITERS: dict[str, tuple[str, Callable[[Any, Path], Any]]] = {
    "save": ("Save the policy, for po.load or --policy.", lambda result, path: result.policy.save(path)),
    "csv": ("Write the result as a table.", write_table),
    "updates": ("Write the first updates as a table.", write_updates),
    "report": ("Write a self-contained HTML page.", lambda result, path: po.report(result, path)),
}


def result_options(*files: str) -> Callable[[Command], Command]:
    """Add `--json` and these of the `WRITERS` to a command that returns its `Result`, or None for none."""

    def decorate(command: Command) -> Command:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the text.")
        @functools.wraps(command)
        def with_outputs(as_json: bool, **options: Any) -> None:
            refuse_overwriting(click.get_current_context())
            paths = {name: path for name in files if (path := options.pop(name))}
            with redirect_stdout(sys.stderr if as_json else sys.stdout):  # The user's own prints.
                result = command(**options)
            if result is not None:
                deliver(result, paths, as_json)

        for name in reversed(files):
            click.option(f"--{name}", type=OutputPath(), help=WRITERS[name][0])(with_outputs)
        return with_outputs

    return decorate


def deliver(result: Result, paths: dict[str, Path], as_json: bool) -> None:
    """Write the files and print the result. A file that fails loses neither the others nor the printout."""
    failures = []
    for name, path in paths.items():
        try:
            WRITERS[name][1](result, path)
        except PlayoutError as error:
            failures.append(str(error))
    click.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else repr(result))
    if failures:
        raise PlayoutError("\n".join(failures))


def refuse_overwriting(context: click.Context) -> None:
    """Refuse an output file that another argument names too, such as the table being solved."""
    named = []
    for parameter in context.command.params:
        values = context.params.get(parameter.name or "")
        for value in values if isinstance(values, tuple) else [values]:
            if isinstance(value, Path) or (isinstance(value, str) and "." in value):
                script, separator, _ = str(value).partition(".py:")
                file = f"{script}.py" if separator else value
                named.append((parameter, os.path.realpath(file), value))
    for output, path, value in named:
        for other, other_path, _ in named:
            if isinstance(output.type, OutputPath) and other is not output and other_path == path:
                role = other.opts[0] if isinstance(other, click.Option) else other.human_readable_name
                raise PlayoutError(f"{output.opts[0]} would overwrite {value}, which is also {role}.")
