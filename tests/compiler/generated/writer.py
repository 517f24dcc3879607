"""Writing the source of a random program, and of a model that runs several on a branch which the trial never takes."""

import random
import re
import textwrap
from pathlib import Path

from playout.compiler.language.catalogue import ENTRIES
from playout.compiler.language.forms import Entry
from tests.compiler.generated import catalogued
from tests.compiler.generated.grammar import ENDINGS, LEAVES, LOCALS, NUMPY, PLACEHOLDER, PYTHON, SHOWN


def _shuffled(grammar):
    templates = [(kind, template) for kind in grammar for template in grammar[kind]]
    return random.Random(0).sample(templates, len(templates))


_PYTHON_TEMPLATES, _NUMPY_TEMPLATES = _shuffled(PYTHON), _shuffled(NUMPY)
_ENTRIES = random.Random(0).sample(ENTRIES, len(ENTRIES))
SEEDS_PER_ROUND = 4 * max(len(_PYTHON_TEMPLATES), len(_NUMPY_TEMPLATES), len(_ENTRIES))
"""Any run of this many seeds features every template, and every entry of the catalogue."""

_ATTEMPTS = 200


def uses_numpy(seed):
    """Some operations compile in another way in a model that uses NumPy, so half of the programs do without."""
    return seed % 2 == 1


def featured(seed):
    """What this program is sure to have: an entry of the catalogue, or a kind and one of its templates."""
    if not uses_numpy(seed):
        return _PYTHON_TEMPLATES[seed // 2 % len(_PYTHON_TEMPLATES)]
    choices = _NUMPY_TEMPLATES if seed % 4 == 1 else _ENTRIES
    return choices[seed // 4 % len(choices)]


def _locals_in(source):
    return [name for name in LOCALS if re.search(rf"(?<![.\w]){name}\b", source)]


def _prelude(source):
    """The statements that give values to the variables of `source`."""
    made = [f"{name} = {LOCALS[name]}" for name in _locals_in(source)]
    return "\n".join(["a, b, i, j, x, y = state.a, state.b, 0, 1, state.x, 0.0", *made])


class Writer:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.grammars = [PYTHON, NUMPY] if uses_numpy(seed) else [PYTHON]

    def program(self):
        """A method that holds what is featured, and a loop before or around it."""
        feature, loop = self.feature(), self.choose("loop")
        if "$body" in loop and self.random.random() < 0.3:
            body = self.filled(loop, 1, body=feature)
        else:
            body = f"{self.filled(loop, 2)}\n{feature}"
        endings = [ENDINGS[name] for name in _locals_in(body) if name in ENDINGS]
        lines = [_prelude(body), body, *endings, "return a, b, x, y"]
        return f"def program_{self.seed}(self, state, rng):\n" + textwrap.indent("\n".join(lines), "    ")

    def feature(self):
        if not isinstance(entry := featured(self.seed), Entry):
            kind, template = entry
            return SHOWN[kind].replace("@", self.filled(template, 1))
        for _ in range(_ATTEMPTS):
            use = self.filled(catalogued.template(entry, self.random), 0)
            if statement := catalogued.shown(use, _prelude(use)):
                return statement
        raise LookupError(f"No operands were found on which Python runs {entry}.")

    def choose(self, kind):
        return self.random.choice(
            [template for grammar in self.grammars for template in grammar.get(kind, [])]
        )

    def piece(self, kind, depth):
        has_templates = any(kind in grammar for grammar in self.grammars)
        if depth <= 0 or not has_templates or (kind != "statement" and self.random.random() < 0.5):
            leaf = self.random.choice(LEAVES[kind])
            return f"({leaf})" if kind != "statement" and re.search(r"^-| [-%/<>=!]", leaf) else leaf
        if kind == "statement" and self.random.random() < 0.2:
            kind = "loop"
        return self.filled(self.choose(kind), depth - 1)

    def filled(self, template, depth, body=None):
        """The template, with pieces nested at most `depth` deep in place of its placeholders."""
        lines, counter = [], f"turns_{self.random.randrange(1000)}"
        for line in template.replace("$turns", counter).splitlines():
            if line.strip() == "$body":
                indent = line.removesuffix("$body")
                lines.append(textwrap.indent(body or self.piece("statement", depth), indent))
            else:
                lines.append(PLACEHOLDER.sub(lambda found: self.piece(found[1], min(depth, 1)), line))
        return "\n".join(lines)


def program(seed):
    return Writer(seed).program()


def model(seeds):
    """A module whose model `Generated` runs the program of `seeds[action]` in states that are `rare`."""
    parent = "WithArrays" if uses_numpy(seeds[0]) else "Base"
    calls = [
        f"    {'elif' if action else 'if'} action == {action}:\n"
        f"        a, b, x, y = self.program_{seed}(state, rng)\n"
        for action, seed in enumerate(seeds)
    ]
    step = (
        "def step(self, state, action, rng):\n"
        "    if not state.rare:\n"
        "        return state, 0.0, False\n"
        f"{''.join(calls)}"
        "    return state._replace(a=a, b=b, x=x), y, False"
    )
    members = "\n\n".join([f"actions = range({len(seeds)})", step, *map(program, seeds)])
    setting = Path(__file__).with_name("setting.py").read_text()
    return f"{setting}\n\nclass Generated({parent}):\n{textwrap.indent(members, '    ')}\n"
