"""`po.report`: results as one page that needs no other file and no network."""

import base64
import io
import platform
import threading
import warnings
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from playout.display.dispatch import panels_of
from playout.display.panel import compose, label
from playout.display.slices import View
from playout.errors import PlayoutError
from playout.policies.values import Values
from playout.results import Summarised, Summary
from playout.util.files import PathLike, replacing

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("playout.display", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_drawing = threading.Lock()  # Matplotlib takes its SVG options from global settings.


def report(results: Any, path: PathLike, title: str | None = None) -> Path:
    """Write results to one HTML page that needs no other file and no network.

    Each has its figures, its tables and the settings that repeat it.

    Parameters
    ----------
    results
        A result, a list of them, or `{heading: result}`. Table policies, tables of values and Matplotlib figures, such
        as those of `po.plot`, may stand among them.
    path : path
        The file to write. An old one is replaced only once the new one is whole.
    title : str, optional
        The page's title. By default it is the one result's own, or the problems' names.

    Returns
    -------
    pathlib.Path
        The file.

    Raises
    ------
    PlayoutError
        If something cannot be reported, or the file cannot be written.

    Examples
    --------
    >>> import tempfile
    >>> import playout as po
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = po.report(po.solve("gambler"), f"{folder}/gambler.html", title="Bold play")
    ...     "Bold play" in page.read_text("utf-8")
    True
    """
    if isinstance(results, Mapping):
        named = list(results.items())
    else:
        named = [(None, result) for result in (results if isinstance(results, list | tuple) else [results])]
    if not named:
        raise PlayoutError("There is nothing to report: give a result, or several.")
    with _drawing:
        sections = [_section(*pair) for pair in named]
    problems = {str(section["options"]["problem"]) for section in sections if "problem" in section["options"]}
    if title is None:
        title = (sections[0]["heading"] if len(sections) == 1 else ", ".join(sorted(problems))) or "Report"
    installed = (
        found for name in ("playout", "numba", "numpy") for found in metadata.distributions(name=name)
    )
    versions = [*dict.fromkeys(f"{found.name} {found.version}" for found in installed)]
    versions.append(f"Python {platform.python_version()} on {platform.machine()}")
    page = _PAGES.get_template("page.html").render(title=title, sections=sections, versions=versions)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "replace")
    return Path(path)


def _section(heading: Any, result: Any) -> dict[str, Any]:
    if isinstance(result, Figure):
        figures = [{"source": _image(result), "text": heading or "Figure", "wide": True}]
        return {"heading": heading or "", "summary": Summary(""), "figures": figures, "options": {}}
    if isinstance(result, Values):
        summary = Summary(f"Table of {result.name}", grids=[result.grid()])
    elif isinstance(result, Summarised):
        summary = result.summary()
    else:
        raise PlayoutError(
            f"A {type(result).__name__} cannot be reported. Give results, such as that of po.solve, or figures."
        )
    figures = [
        {"source": _image(compose([panel])), "text": f"{panel.title}. {panel.remark}".strip()}
        for panel in panels_of(result, View())
    ]
    options = {
        name: _setting(value)
        for name, value in getattr(result, "options", {}).items()
        if value is not None or name in ("horizon", "time_limit")  # These may have been removed on purpose.
    }
    return {"heading": heading or summary.title, "summary": summary, "figures": figures, "options": options}


def _image(figure: Figure) -> str:
    """The figure as an address. Its text stays text, so the browser supplies any letters that our font lacks."""
    image = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "playout"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(
            image, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return "\n".join(f"{name}: {_setting(item)}" for name, item in value.items())
    return label(value if isinstance(value, str) else getattr(value, "__name__", None) or repr(value), 2000)
