"""Columns out of pandas and Polars data frames."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import hashable
from playout.io.source import Coded, Ranks, Source


def open_frame(frame: Any) -> Source:
    if isinstance(frame, Mapping):
        import pandas as pd

        try:
            return _Pandas(pd.DataFrame(frame))
        except ValueError as error:
            raise PlayoutError(f"Cannot make a table of these columns: {error}.") from error
    library = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    if "polars" in library and hasattr(frame, "lazy"):
        return _Polars(frame.collect() if hasattr(frame, "collect") else frame)
    if "pandas" in library and hasattr(frame, "columns"):
        return _Pandas(frame)
    if "pyarrow" in library and hasattr(frame, "columns"):
        return _Pandas(frame.to_pandas())
    raise PlayoutError(
        f"Expected a file's path or a pandas or Polars data frame, not {type(frame).__name__}."
    )


class _Pandas(Source):
    title = "the data frame"

    def __init__(self, frame: Any) -> None:
        self.index = frame.index
        self.length = len(frame)
        self.marks = set()
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self.series = [frame.iloc[:, i] for i in range(frame.shape[1])]
        self.series += [frame.index.get_level_values(name).to_series() for name in levels]
        self.names = [str(name) for name in (*frame.columns, *levels)]

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        series = self.series[index]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            return series.to_numpy()
        if series.dtype.kind == "m":
            return series.dt.total_seconds().to_numpy(float)
        if series.dtype.kind == "M" and not series.hasnans:  # Nanoseconds reach only to the year 2262.
            return series.to_numpy("M8[ns]" if "[ns" in str(series.dtype) else "M8[us]")
        if series.dtype.kind in "biuf" and not series.hasnans:
            return series.to_numpy()
        if getattr(series.dtype, "ordered", False):
            ordered = series.cat.remove_unused_categories().cat
            return Coded(
                ordered.codes.to_numpy(np.int32), list(map(_plain, ordered.categories)), is_ordered=True
            )
        if series.dtype == object and not isinstance(series.iloc[0], str):
            return _objects(series)
        return _factorized(series)

    def ranks(self, index: int) -> Ranks | None:
        from pandas.api.types import infer_dtype

        if infer_dtype(self.series[index]) != "string":
            return None
        codes, values = self.series[index].factorize()
        texts, places = np.unique(np.array(values.tolist(), np.dtypes.StringDType()), return_inverse=True)
        ranks = np.r_[places - (texts[:1] == "").sum(), -1].astype(np.int32)[codes]
        return Ranks(ranks, len({text.strip().lower() for text in values.tolist()}) < len(values))

    def row(self, row: int) -> str:
        return f"row {self.index[row : row + 1].tolist()[0]!r}"


class _Polars(Source):
    title = "the data frame"

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = frame.columns
        self.length = len(frame)
        self.marks = set()

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        series = self.frame.to_series(index)
        if (
            not series.null_count()
            and not series.dtype.is_nested()
            and series[:1].to_numpy().dtype.kind in "biufM"
        ):
            return series.to_numpy()
        if str(series.dtype).startswith("Duration"):
            return series.dt.total_microseconds().to_numpy() / 1e6
        if str(series.dtype).startswith(("String", "Categorical", "Enum")):
            codes, texts = _numbered(series)
            return Coded(codes, texts.to_list(), is_ordered=str(series.dtype).startswith("Enum"))
        rows = series.to_frame("value")
        seen = rows.drop_nulls().unique().with_row_index("code")
        codes = rows.join(seen, on="value", how="left", maintain_order="left")["code"].cast(int).fill_null(-1)
        return Coded(codes.to_numpy(), list(map(hashable, seen["value"].to_list())))

    def ranks(self, index: int) -> Ranks | None:
        series = self.frame.to_series(index)
        if str(series.dtype) != "String":
            return None
        codes, texts = _numbered(series.replace("", None))
        return Ranks(codes, texts.str.strip_chars().str.to_lowercase().n_unique() < len(texts))

    def row(self, row: int) -> str:
        return f"row {row}"


def _objects(series: Any) -> Coded:
    """Tuples are slow to hash, and rows often share them, as in `po.record`'s: each object is looked at once."""
    import pandas as pd

    which, distinct = pd.factorize(np.fromiter(map(id, series.to_numpy()), np.uint64, len(series)))
    rows = np.empty(len(distinct), np.int64)
    rows[which] = np.arange(len(series))
    coded = _factorized(series.iloc[rows])
    return coded._replace(codes=coded.codes.astype(np.int32)[which])


def _factorized(series: Any) -> Coded:
    try:
        codes, values = series.factorize()
    except TypeError:  # Lists, arrays and dicts have no hash.
        seen: dict[Any, int] = {}
        places = [seen.setdefault(hashable(value), len(seen)) for value in series.where(series.notna(), None)]
        return Coded(np.array(places, np.int32), list(seen))
    return Coded(codes, list(map(_plain, values.tolist())))


def _numbered(series: Any) -> tuple[np.ndarray, Any]:
    """Each row's place among a Polars column's sorted texts, or -1, and those texts."""
    import polars as pl

    texts = series.drop_nulls().unique().sort().cast(str)
    return series.cast(str).cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), texts


def _plain(value: Any) -> Any:
    """Python's own number for NumPy's. The user's own objects, such as NamedTuples, are kept."""
    return value.item() if isinstance(value, np.generic) else value
