"""A run's progress, a row at each report, followed by a CSV file and TensorBoard."""

from __future__ import annotations

import math
import os
import shutil
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.util.files import HeldOpen, PathLike, newer_copy

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = "step", "episode", "return", "evaluation", "loss", "epsilon"


class History:
    """`return` is the exploring policy's since the row before, and `evaluation` the greedy one's; NaN if none."""

    def __init__(self, log: PathLike | None, tensorboard: PathLike | None) -> None:
        self.log = log
        self.tensorboard = tensorboard
        self.rows: list[list[float]] = []
        self.writer: Any = None
        self.is_open = False
        self.was_held_open = False

    def open(self) -> None:
        """Begin writing, once any checkpoint has been accepted, so that a refused run overwrites nothing."""
        if self.is_open:
            return
        self.is_open = True
        self._write_csv()
        if self.tensorboard is not None:
            try:
                from tensorboard.summary import Writer
            except ImportError:
                raise PlayoutError(
                    'tensorboard= needs TensorBoard: pip install "playout[tensorboard]".'
                ) from None
            try:
                self.writer = Writer(os.fspath(self.tensorboard))
            except OSError as error:
                raise PlayoutError(f"Cannot write in {self.tensorboard}: {error.strerror}.") from error

    def add(self, *row: float) -> None:
        """Append a number for each of `COLUMNS`."""
        self.rows.append([float(number) for number in row])
        self._write_csv()
        if self.writer is not None:
            for name, value in zip(COLUMNS[2:], row[2:]):
                if not math.isnan(value):
                    self.writer.add_scalar(name, value, int(row[0]))
            self.writer.flush()

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()
            self.writer = None

    def to_frame(self) -> pd.DataFrame:
        """The rows of the log.

        Returns
        -------
        pandas.DataFrame
            The columns are step, episode, return, evaluation, loss and epsilon.

        Examples
        --------
        >>> import playout as po
        >>> run = po.learn("cart-pole", po.DQN(), steps=1000, seed=0)
        >>> run.learner.history.to_frame().step.tolist()
        [500, 1000]
        """
        import pandas as pd

        return pd.DataFrame(self.rows, columns=COLUMNS, dtype=float).astype({"step": int, "episode": int})

    def _write_csv(self) -> None:
        """Rewrite the log whole, so that a resumed run repeats no row."""
        if self.log is None:
            return
        from playout.io.writing import write_csv

        if not self.was_held_open:
            try:
                write_csv(self.log, self.to_frame())
            except HeldOpen:
                self.was_held_open = True  # From now on, no row waits for the reader.
        newer = newer_copy(self.log)
        if self.was_held_open:
            try:
                write_csv(newer, self.to_frame())
                shutil.copyfile(newer, self.log)  # Most readers let others write, though Excel does not.
            except (HeldOpen, PermissionError):
                message = (
                    f"Another program has {self.log} open. Until it is closed, the log is kept in {newer}."
                )
                warnings.warn(message, stacklevel=1)
                return
        with suppress(OSError):
            newer.unlink()
