"""Compiled code against the interpreter, on random programs. `tests/compiler/generated` also has the long run."""

import ast

import pytest

from playout.compiler.language.catalogue import ENTRIES
from tests.compiler.generated import comparison, writer
from tests.compiler.generated.comparison import CALLS, batches, compare


@pytest.mark.parametrize("seeds", batches(range(32)), ids=lambda seeds: str(seeds[0]))
def test_generated_programs_mean_the_same_compiled(seeds, tmp_path):
    verdicts = compare(seeds, tmp_path)
    for verdict in verdicts:
        assert verdict.outcome != "differing", f"{verdict.detail}\n{writer.program(verdict.seed)}"
    assert sum(verdict.compiled_calls for verdict in verdicts) > CALLS * len(seeds) / 2


def test_a_difference_is_found(tmp_path, monkeypatch):
    prepare = comparison.prepare

    def prepare_and_change(model):
        task = prepare(model)
        task.problem.size += 1  # Compiled code keeps the old value.
        return task

    source = "def program_0(self, state, rng):\n    return self.size, 0, 0.0, 0.0"
    monkeypatch.setattr(writer, "program", lambda seed: source)
    monkeypatch.setattr(comparison, "prepare", prepare_and_change)
    assert [verdict.outcome for verdict in compare([0], tmp_path)] == ["differing"]


def test_every_entry_of_the_catalogue_has_a_generated_use():
    seeds = range(writer.SEEDS_PER_ROUND)
    for seed in seeds:
        ast.parse(writer.program(seed))
    assert set(ENTRIES) <= set(map(writer.featured, seeds))
