"""A record of a run's first updates, for those who want to follow the arithmetic."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.errors import TooLargeError
from playout.problems.episode import Episode
from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler
from playout.runtime.struct import Struct
from playout.util.memory import fits

if TYPE_CHECKING:
    import pandas as pd

    from playout.runtime.actions import Actions
    from playout.runtime.codec import Codec

_PLACE = "episode", "step", "state", "action"
_NUMBERS = "target", "before", "after"
_UPDATE = np.dtype([(name, "i8") for name in _PLACE] + [(name, "f8") for name in _NUMBERS])


class UpdateLog(Struct):
    """The first `count` of `rows` are updates. `episode` is the one under way, and `episode_number` counts from 0."""

    count: int
    episode: Episode
    episode_number: int

    def __init__(self, capacity: int, episode: Episode) -> None:
        if capacity and not fits(3 * capacity * _UPDATE.itemsize):
            raise TooLargeError(f"{capacity:,} updates do not fit in memory. Lower keep_updates.")
        super().__init__(rows=np.zeros(capacity, _UPDATE), count=0, episode=episode, episode_number=0)

    @compiler(_nrt=False)
    def add(
        self, state: np.int64, action: np.int64, delay: int, target: float, before: float, after: float
    ) -> bool:
        """Keep an update of the step that came `delay` before the latest. Return whether there is room for more."""
        seldom_called()
        row = self.rows[self.count]
        row.episode = self.episode_number
        row.step = self.episode.step - 1 - delay
        row.state = state
        row.action = action
        row.target = target
        row.before = before
        row.after = after
        self.count += 1
        return self.count < len(self.rows)

    def to_frame(self, codec: Codec, keys: np.ndarray, actions: Actions, sign: float) -> pd.DataFrame:
        """The updates by the problem's own labels, and in costs if `sign` is -1. `keys` has each state's words."""
        import pandas as pd

        rows = self.rows[: self.count]
        met, places = np.unique(rows["state"], return_inverse=True)
        states = codec.decode_all(np.ascontiguousarray(keys[met, : codec.width]))
        frame = pd.DataFrame(
            {
                "episode": rows["episode"],
                "step": rows["step"],
                "state": np.fromiter(states, object)[places],
                "action": np.fromiter(actions, object)[rows["action"]],
                **{name: sign * rows[name] + 0.0 for name in _NUMBERS},
            }
        )
        for name, labels in ("state", states), ("action", actions):
            if all(type(label) is int for label in labels):  # Pandas would make an IntEnum a bare number too.
                frame[name] = frame[name].infer_objects()
        return frame
