"""What a user's type checker makes of playout, and the errors that a user can name."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import playout as po
from playout import errors

ROOT = Path(__file__).parents[1]

SCRIPT = """
from dataclasses import dataclass
from typing import NamedTuple, assert_type

import playout as po


class Stock(NamedTuple):
    units: int


@dataclass
class Shop(po.Model[Stock, int]):
    price: float = 2.0
    actions = range(3)
    discount = 0.9

    def start(self, rng: po.Random) -> Stock:
        return Stock(0)

    def step(self, state: Stock, action: int, rng: po.Random) -> tuple[Stock, float, bool]:
        sold = min(state.units, rng.poisson(1.0))
        return Stock(min(state.units - sold + action, 5)), self.price * sold - action, False


class Mistyped(po.Model[Stock, int]):
    def start(self, rng: po.Random) -> str:  # Wrong.
        return ""


def restock(state: Stock) -> int:
    return 1


def best_value(problem: po.typing.ProblemLike) -> float:
    try:
        return po.solve(problem).value
    except (po.TooLargeError, po.NotConvergedError):
        return po.evaluate(problem, restock).mean


shop = po.problem(Shop, price=3.0)
assert_type(shop, Shop)
assert_type(po.zoo.Gambler(goal=10).heads, float)
assert_type(po.load("shop.policy", shop), po.Policy)
best_value(shop)
po.learn(shop, po.QLearning(), steps=100).policy.save("shop.policy")
po.prepare(3)  # Wrong.
po.zoo.Gambler(heads="often")  # Wrong.
"""


def test_strict_mypy_finds_only_the_wrong_lines_of_a_users_script(tmp_path):
    (tmp_path / "shop.py").write_text(SCRIPT)
    options = "--strict", "--follow-imports=silent", "--ignore-missing-imports"
    options += f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache' / 'script'}"
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "shop.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    flagged = {int(line) for line in re.findall(r"shop\.py:(\d+): error", result.stdout)}
    wrong = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# Wrong.")}
    assert flagged == wrong, result.stdout + result.stderr


def test_every_error_is_exported():
    classes = dict(inspect.getmembers(errors, inspect.isclass))
    assert {name: getattr(po, name, None) for name in classes} == classes
