"""The compile cache, seen from separate processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import playout
from playout.runtime import cache

PROGRAM = """
from playout.scaled import scaled
print(scaled(2), int(not scaled.overloads))  # With machine code on disk, nothing is compiled.
"""


@pytest.fixture
def package(tmp_path):
    """A copy of playout with a kernel that uses a constant from another file."""
    copy = shutil.copytree(Path(playout.__file__).parent, tmp_path / "playout")
    (copy / "factor.py").write_text("FACTOR = 3\n")
    (copy / "scaled.py").write_text(
        "from playout.runtime.jit import kernel\nfrom playout.factor import FACTOR\n\n"
        "@kernel\ndef scaled(x):\n    return FACTOR * x\n"
    )
    return copy


def answer(package, cache):
    environment = os.environ | {"PYTHONPATH": str(package.parent), "PLAYOUT_CACHE": str(cache)}
    done = subprocess.run(
        [sys.executable, "-"], input=PROGRAM, env=environment, text=True, capture_output=True
    )
    assert done.stderr == ""
    return done.stdout.split()


def test_code_is_reused_until_any_source_changes_or_its_file_is_damaged(package, tmp_path):
    cache = tmp_path / "cache"
    assert answer(package, cache) == ["6", "0"]
    assert answer(package, cache) == ["6", "1"]
    (package / "factor.py").write_text("FACTOR = 40\n")
    assert answer(package, cache) == ["80", "0"]
    for file in cache.iterdir():
        stored = file.read_bytes()  # As a power cut may leave it.
        file.write_bytes(stored[:900] + bytes(100) + stored[1000:])
    assert answer(package, cache) == ["80", "0"]


def test_no_writable_cache_is_needed(package, tmp_path):
    (tmp_path / "file").touch()
    assert answer(package, tmp_path / "file" / "cache") == ["6", "0"]


def test_an_entry_that_names_a_class_which_has_gone_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYOUT_CACHE", str(tmp_path))
    cache.save("key", playout.errors.ModelError)
    assert cache.load("key") is playout.errors.ModelError
    monkeypatch.delattr(playout.errors, "ModelError")
    assert cache.load("key") is None
