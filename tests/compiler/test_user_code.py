import json
import os
from pathlib import Path

import numpy as np
import pytest

import playout as po
from playout.runtime.faults import is_library


@pytest.mark.parametrize(
    "file",
    [
        json.__file__,
        np.__file__,
        po.__file__,
        "<frozen os>",
        "/home/ann/.local/lib/python3.13/site-packages/numpy/__init__.py",
        "/opt/homebrew/lib/python3.14/site-packages/numpy/__init__.py",
        "/usr/lib/python3/dist-packages/numpy/__init__.py",
    ],
)
def test_libraries_are_known_wherever_they_are_installed(file):
    assert is_library(file)


@pytest.mark.skipif(os.name != "posix", reason="Windows lets few users make links.")
def test_the_standard_library_is_known_through_a_link(tmp_path):
    (tmp_path / "opt").symlink_to(Path(os.__file__).parent)
    assert is_library(str(tmp_path / "opt" / "json" / "__init__.py"))


@pytest.mark.parametrize(
    "file",
    [__file__, "<stdin>", "model.py", po.zoo.__file__, f"{Path(os.__file__).parent}-projects/model.py"],
)
def test_other_files_are_the_users(file):
    assert not is_library(file)
