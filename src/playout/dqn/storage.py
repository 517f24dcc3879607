"""A network's policy in a file, and back."""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.dqn.policy import NetworkPolicy
from playout.errors import PlayoutError
from playout.io import storage
from playout.networks.design import Design
from playout.networks.features import Features
from playout.policies.labels import restore_actions, restore_states, store_actions
from playout.runtime.fields import BITS

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.util.files import PathLike

KIND = "network policy"


def save(policy: NetworkPolicy, path: PathLike) -> None:
    design, reads_state = policy.design, policy.design.features.source != "function"
    metadata = {
        "features": dataclasses.asdict(design.features),
        "states": policy.plain_codec().describe() if reads_state else None,
        "state_width": policy.plain_codec().width,
        "actions": store_actions(policy.actions),
        "has_mask": policy.has_mask,
        "body": "perceptron" if design.module is None else "conv" if design.is_ready_made else "module",
        "module": None if design.module is None else type(design.module).__name__,
        "signature": design.signature,
        "hidden": design.hidden,
        "dueling": design.dueling,
        "discount": policy.discount,
    }
    numbers = {"unit": policy.unit, "offset": policy.offset, "epsilon": policy.epsilon}
    storage.write(path, KIND, metadata | numbers, policy.parameters)


def restore(stored: storage.Stored, task: Task | None, network: Any) -> NetworkPolicy:
    about, actions = stored.metadata, restore_actions(stored.metadata["actions"])
    features = _features(stored)
    if task is None and (about["has_mask"] or features.source == "function"):
        needed = "features" if features.source == "function" else "allowed"
        raise PlayoutError(f"{stored.path} needs its problem's {needed}(): call po.load(path, problem).")
    design = Design(features, len(actions), bool(about["dueling"]), tuple(map(int, about["hidden"])))
    if about["body"] == "perceptron":
        for i, (inputs, outputs) in enumerate(itertools.pairwise(design.sizes)):
            stored.array(f"{i}.weight", np.float32, (outputs, inputs))
            stored.array(f"{i}.bias", np.float32, (outputs,))
    elif about["body"] == "conv" or network is not None:
        design = design.with_module("conv" if about["body"] == "conv" else network)
        saved = np.array(about["signature"], float)
        if not np.allclose(design.signature, saved, 0, 1e-3 * abs(saved).max(initial=0), equal_nan=True):
            raise PlayoutError(
                f"{stored.path} has the weights of another network than the one given: under the same weights, "
                f"the two give different outputs. Give the {about['module']} that was trained."
            )
    else:
        raise PlayoutError(
            f"{stored.path} has the weights of a {about['module']} but not its code: call po.load(path, network=...)."
        )
    unit, offset, epsilon = (float(about[name]) for name in ("unit", "offset", "epsilon"))
    stored.require(
        unit > 0 and math.isfinite(unit + offset) and 0 <= epsilon <= 1, "its scales are out of range"
    )
    if task is None:
        codec = restore_states(stored, about["states"], np.empty((0, about["state_width"]), np.int64)).inner
    policy = NetworkPolicy(
        design, stored.arrays, actions, task.codec if task else codec, unit, offset, epsilon
    )
    policy.discount = about.get("discount")
    policy = policy.bind(task) if task else policy
    policy.has_mask  # noqa: B018  Builds the network, so that weights that do not fit are refused now.
    return policy


def _features(stored: storage.Stored) -> Features:
    """The stored features, whose sizes kernels will trust."""
    features = Features.of(stored.metadata["features"])
    for name in "input.shift", "input.scale":
        stored.array(name, np.float32, (features.size,))
    read = sum(len(codes or [0]) for codes in features.categories) + (features.horizon > 0)
    read += BITS * len(features.bits)
    sound = {"function": True, "bytes": features.horizon == 0, "fields": read == features.size}[
        features.source
    ]
    cells = [*features.bits, *dict(features.origins)]
    sound &= all(0 <= cell < len(features.categories) for cell in cells)
    stored.require(sound and features.horizon >= 0 and min(features.shape) > 0, "its inputs do not add up")
    return features
