"""A run's progress, a row at each report, followed by a CSV file and TensorBoard."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError

if TYPE_CHECKING:
    import pandas as pd

    from playout.files import PathLike

COLUMNS = "step", "episode", "return", "evaluation", "loss", "epsilon"


class History:
    """`return` is the exploring policy's since the row before, and `evaluation` the greedy one's; NaN if none."""

    def __init__(self, log: PathLike | None, tensorboard: PathLike | None) -> None:
        self.log, self.tensorboard = log, tensorboard
        self.rows: list[list[float]] = []
        self.writer: Any = None
        self.is_open = False

    def open(self) -> None:
        """Begin writing, once any checkpoint has been accepted, so that a refused run overwrites nothing."""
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
        import pandas as pd

        return pd.DataFrame(self.rows, columns=COLUMNS, dtype=float).astype({"step": int, "episode": int})

    def _write_csv(self) -> None:
        if self.log is not None:  # Rewritten whole, so that a resumed run repeats no row.
            from playout.problems.sheets.writing import write_csv

            write_csv(self.log, self.to_frame())
