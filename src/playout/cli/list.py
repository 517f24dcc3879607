"""`playout list`."""

import dataclasses
import json

import click

from playout import zoo
from playout.results import plain


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the text.")
def command(as_json: bool) -> None:
    """Show the ready-made problems, with the parameters that --set can change."""
    problems = {name: describe(zoo.model_class(name)) for name in sorted(zoo.PROBLEMS)}
    if as_json:
        click.echo(json.dumps(plain(problems)))
        return
    width = max(map(len, problems))
    for name, problem in problems.items():
        click.echo(f"{name:{width}}  {problem['description']}")
        if problem["parameters"]:
            settings = (f"{key}={value!r}".replace(" ", "") for key, value in problem["parameters"].items())
            click.echo(f"{'':{width}}    {' '.join(settings)}")
    click.echo("\nGymnasium ids, such as FrozenLake-v1, Taxi-v4 and CartPole-v1, name problems too.")


def describe(model_class: type) -> dict:
    """The first line of a model's docstring, and its parameters' defaults."""
    model = model_class()
    fields = dataclasses.fields(model) if dataclasses.is_dataclass(model) else ()
    return {
        "description": (model_class.__doc__ or "").partition("\n")[0],
        "parameters": {field.name: getattr(model, field.name) for field in fields if field.init},
    }
