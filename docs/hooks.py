"""What MkDocs adds to the manual's pages: the home page, the reference, and the source files that they link to."""

import ast
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PACKAGE = ROOT / "src" / "playout"
FROM_ROOT = {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md"}
LOCAL_LINK = re.compile(r"(```.*?```|`[^`\n]*`)|(?<=\]\()(?!https?:)([^)#\s]+)", re.DOTALL)

# Users meet these classes only as results, so the package does not export them.
RETURNED = [
    "playout.policies.values.Values",
    "playout.policies.values.QValues",
    "playout.experiments.check.Checkup",
    "playout.experiments.comparing.result.Row",
    "playout.mcts.result.Branch",
    "playout.offline.result.LogEstimate",
    "playout.offline.diagnostics.Diagnostics",
    "playout.experiments.improve.Improvement",
]

# A generator's draws come from its base classes.
OPTIONS = {"playout.Random": "\n    options: {inherited_members: true}"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README and the changelog, and a page for each file outside `docs` that a page links to."""
    for name, uri in FROM_ROOT.items():
        files.append(File.generated(config, uri, abs_src_path=str(ROOT / name)))
    linked = {path for page in files.documentation_pages() for path in _linked_paths(page)}
    for path in sorted(linked):
        if path.exists() and files.get_file_from_path(_uri(path)) is None:
            listing = path.read_text() if path.suffix == ".ipynb" else _listing(path)  # Notebooks download.
            files.append(
                File.generated(config, _uri(path), content=listing, inclusion=InclusionLevel.NOT_IN_NAV)
            )
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point links that work in the repository at the site's pages, and fill in the reference."""
    if page.file.abs_src_path is None:
        return markdown
    folder = Path(page.file.abs_src_path).parent

    def relink(match: re.Match[str]) -> str:
        code, target = match.groups()
        return code or os.path.relpath(_uri((folder / target).resolve()), Path(page.file.src_uri).parent)

    markdown = LOCAL_LINK.sub(relink, markdown)
    return markdown + _reference() if page.file.src_uri == "reference.md" else markdown


def _linked_paths(page: File) -> list[Path]:
    folder = Path(page.abs_src_path).parent
    return [(folder / target).resolve() for _, target in LOCAL_LINK.findall(page.content_string) if target]


def _uri(path: Path) -> str:
    """Where a file of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix()
    return FROM_ROOT.get(name, f"source/{name}" if path.suffix == ".ipynb" else f"source/{name}.md")


def _listing(path: Path) -> str:
    """A page that shows a file's text, or the names in a folder."""
    text = (
        path.read_text() if path.is_file() else "\n".join(sorted(file.name for file in path.glob("[!.]*.*")))
    )
    language = "python" if path.suffix == ".py" else "text"
    return f"# `{path.relative_to(ROOT)}`\n\n````{language}\n{text}\n````\n"


def _exports(stub: Path) -> list[tuple[str, str]]:
    """Each name that a package's stub exports from a module, with that module."""
    imports = [node for node in ast.parse(stub.read_text()).body if isinstance(node, ast.ImportFrom)]
    return sorted((alias.name, node.module) for node in imports if node.module for alias in node.names)


def _reference() -> str:
    """An entry for every public name, for mkdocstrings to fill from its docstring."""
    sections: dict[str, list[str]] = {"Functions": [], "Classes": [], "Errors and warnings": []}
    for name, module in _exports(PACKAGE / "__init__.pyi"):
        title = "Errors and warnings" if module == "errors" else "Functions" if name.islower() else "Classes"
        sections[title].append(f"playout.{name}")
    sections["Other results"] = RETURNED
    sections["The zoo"] = [f"playout.zoo.{name}" for name, _ in _exports(PACKAGE / "zoo" / "__init__.pyi")]
    sections["Types of arguments"] = ["playout.typing"]
    lines = []
    for title, names in sections.items():
        lines += [f"## {title}", *(f"::: {name}{OPTIONS.get(name, '')}" for name in names)]
    return "\n\n" + "\n\n".join(lines) + "\n"
