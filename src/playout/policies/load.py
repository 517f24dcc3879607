"""`po.load`: a policy from a file."""

import os
import pkgutil
from pathlib import Path
from typing import Any

from playout.errors import PlayoutError
from playout.io import storage
from playout.policies.policy import Policy
from playout.problems.load import is_sheet, prepare
from playout.util.files import PathLike

KINDS = {
    "network policy": "playout.networks.policy:restore",
    "table policy": "playout.policies.table:restore",
}
"""For each kind of stored policy, where its `restore(stored, task, network)` is. Only this list is ever imported."""


def load(path: PathLike, problem: Any = None, network: Any = None) -> Policy:
    """The policy that `policy.save` wrote, or that a CSV table spells out. Loading runs no code from the file.

    Given its `problem`, a policy uses that problem's own classes and obeys its masks. One that needs the problem's
    `features`, or the `network` that it was trained in, says so.
    """
    if not isinstance(path, str | os.PathLike):
        raise PlayoutError(f"load takes the path of a file, not a {type(path).__name__}.")
    path = Path(path).expanduser()
    task = None if problem is None else prepare(problem)
    if not storage.is_stored(path) and is_sheet(path.name):
        from playout.policies.table_sheet import read_table_policy

        return read_table_policy(path, task)
    stored = storage.read(path)
    if stored.kind not in KINDS:
        raise PlayoutError(f"{path} holds a {stored.kind}, not a policy that this playout can load.")
    with stored.checking():
        return pkgutil.resolve_name(KINDS[stored.kind])(stored, task, network)
