"""Columns out of files, through DuckDB, and out of data frames. `reading.py` gives them their meaning."""

import csv
import glob
import gzip
import itertools
import re
import tempfile
import unicodedata
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.problems.cells import frozen, hashable, label

TITLE_LINES = 100
SEPARATORS = ",;\t|"
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
_LAST_ROW = "~end of the rows~"


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them: -1 where it has none."""

    codes: np.ndarray
    values: list[Any]
    may_lack: bool = True


class Source(ABC):
    """Named columns of one length."""

    title: str
    names: list[str]
    length: int
    separator: str | None = None
    """Set for delimited text, whose cells have no type of their own."""

    @abstractmethod
    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        """An array if the column holds only numbers or times. Text counts if it is all plainly `hint`."""

    def row(self, row: int) -> str:
        """A row, numbered as the user sees it."""
        return f"row {row + 1}"


def column_key(name: Any) -> str:
    """What is left of a column's name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "", str(name)).casefold()


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_file(path: Path, expected: Collection[str]) -> Source:
    if path.is_dir() or not path.exists():
        raise PlayoutError(
            f"Cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}."
        )
    if suffix(path) in (".xlsx", ".xls", ".ods"):
        raise PlayoutError(f"Cannot read {path}: save the sheet as CSV UTF-8 first.")
    if suffix(path) in PARQUET_SUFFIXES + JSON_SUFFIXES:
        return _TypedFile(path)
    return _TextFile(path, expected)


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
    raise PlayoutError(
        f"Expected a file's path or a pandas or Polars data frame, not {type(frame).__name__}."
    )


class _File(Source):
    """A file as the DuckDB view `sheet`, with the columns c0, c1..."""

    def __init__(self, path: Path) -> None:
        import duckdb

        self.path, self.title = path, str(path)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(config={**offline, "temp_directory": ""})
        self.database.execute("SET enable_progress_bar = false")

    def measure(self) -> None:
        with self.explained():
            self.kinds = [str(kind) for kind in self.database.sql("FROM sheet").types]
            self.length = self.database.sql("SELECT count(*) FROM sheet").fetchall()[0][0]

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        name, kind = f"c{index}", self.kinds[index]
        if re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DOUBLE|FLOAT", kind):
            plain = name
        elif kind.startswith(("TIMESTAMP", "DATE")) and "[" not in kind:
            plain = f"make_timestamp_ns(epoch_ns({name}))"
        elif kind == "VARCHAR" and self.separator and hint == "whole":
            plain = f"if(try_cast({name} AS BIGINT)::VARCHAR = {name}, try_cast({name} AS BIGINT), NULL)"
        elif kind.startswith("DECIMAL") or (kind == "VARCHAR" and hint == "real"):
            plain = f"try_cast({name} AS DOUBLE)"
        else:
            plain = "NULL::INTEGER"
        with self.explained():
            for rows in "(FROM sheet LIMIT 100)", "sheet":  # Most text shows itself at once.
                if np.ma.is_masked(values := self.fetch(plain, rows)):
                    return self.coded(name, kind)
        return np.asarray(values)

    def coded(self, name: str, kind: str) -> Coded:
        self.database.execute(
            f"""CREATE OR REPLACE TABLE seen AS SELECT {name}::VARCHAR AS text, any_value({name}) AS value
                FROM sheet WHERE {name} IS NOT NULL GROUP BY 1;
                CREATE OR REPLACE TYPE code AS ENUM (SELECT text FROM seen)"""
        )
        (found,) = self.database.sql(
            "SELECT list(value ORDER BY enum_code(text::code)) FROM seen"
        ).fetchall()[0]
        codes = self.fetch(f"coalesce(enum_code({name}::VARCHAR::code)::INTEGER, -1)", "sheet")
        read = (lambda text: label(text.strip('"'))) if kind == "JSON" else _stored
        return Coded(np.asarray(codes), list(map(read, found or ())))

    def fetch(self, expression: str, rows: str) -> np.ndarray:
        return self.database.sql(f"SELECT {expression} AS value FROM {rows}").fetchnumpy()["value"]

    @contextmanager
    def explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except UnicodeError as error:
            raise PlayoutError(
                f"Cannot read {self.path}: it is not UTF-8 text. Save it as CSV UTF-8."
            ) from error
        except (OSError, EOFError, csv.Error) as error:
            raise PlayoutError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error
        except duckdb.Error as error:
            lines = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error))[0].splitlines()
            reason = " ".join(line[:200] for line in lines[:5]).partition("Error: ")[2]
            raise PlayoutError(f"Cannot read {self.path}: {reason.strip() or error}") from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise


class _TypedFile(_File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        is_parquet = suffix(path) in PARQUET_SUFFIXES
        with self.explained():
            if is_parquet:
                rows = self.database.sql(f"FROM read_parquet({_literal(path)}, hive_partitioning = false)")
            else:
                # The formats match nothing, so that DuckDB never guesses whether day or month comes first.
                self.database.execute(
                    f"""CREATE TABLE records AS FROM read_json(
                            {_literal(path)}, records = true, sample_size = -1, map_inference_threshold = -1,
                            field_appearance_threshold = 0, hive_partitioning = false,
                            dateformat = '~%Y', timestampformat = '~%Y')"""
                )
                rows = self.database.table("records")
            self.names = list(rows.columns)
            rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(self.names)))).create_view("sheet")
        self.measure()


class _TextFile(_File):
    """Delimited text. Its header is the first line that names the most of the `expected` columns."""

    separator: str

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self.explained(), self.open() as text, tempfile.TemporaryDirectory() as folder:
            top = list(itertools.islice(text, TITLE_LINES))
            if not any(map(str.strip, top)):
                raise PlayoutError(f"{path} is empty.")
            wanted = set(map(column_key, expected))

            def fit(line: str) -> tuple[int, bool]:
                words = [column_key(word) for word in re.split(f'[{SEPARATORS}"]', line) if word.strip()]
                return len(wanted.intersection(words)), len(words) > 1

            header = max(top, key=fit)
            self.skipped = top.index(header) + 1
            self.read_header(header, Path(folder, "header"))
            # DuckDB's strict mode, the one that loses no row, takes only one kind of line end.
            body, quoted = Path(folder, "body"), False
            with body.open("w", encoding="utf-8", newline="") as copy:
                copy.write("\n" * self.skipped)
                for block in itertools.chain(top[self.skipped :], iter(lambda: text.read(1 << 20), "")):
                    quoted |= '"' in block
                    copy.write(block)
                copy.write(f"\n{_LAST_ROW}\n")
            self.load(body, quoted)
        self.measure()

    def open(self) -> IO[str]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

    def read_header(self, header: str, scratch: Path) -> None:
        """DuckDB finds the separator in this line alone: below it, decimal commas would mislead it."""
        scratch.write_text(header, encoding="utf-8")
        line = f"""{_literal(scratch)}, header = false, all_varchar = true, skip = 0, comment = '',
                   quote = '"', escape = '"', hive_partitioning = false"""
        self.separator = self.database.sql(f"SELECT Delimiter FROM sniff_csv({line})").fetchall()[0][0]
        names = self.database.sql(f"FROM read_csv({line})").fetchall()[0]
        self.names = [(name or "").strip().removeprefix("'") for name in names]

    def load(self, body: Path, quoted: bool) -> None:
        names = [f"c{i}" for i in range(len(self.names))]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        self.database.execute(
            f"""CREATE TABLE sheet AS FROM read_csv(
                    {_literal(body)}, columns = {{{columns}}}, delim = '{self.separator}', quote = '"',
                    escape = '"', auto_detect = false, header = false, strict_mode = true,
                    null_padding = true, hive_partitioning = false, parallel = {not quoted})
                WHERE if(c0 >= '!', true, regexp_matches(concat({", ".join(names)}), '\\S'))"""
        )
        # A quote that is never closed swallows the rest of the file, and DuckDB does not say so.
        if not self.database.execute(f"DELETE FROM sheet WHERE c0 = '{_LAST_ROW}'").fetchall()[0][0]:
            last = self.database.sql("SELECT count(*) - 1 FROM sheet").fetchall()[0][0]
            raise PlayoutError(
                f"Cannot read {self.path}: a quote opens near {self.row(last)} and never closes."
            )

    def row(self, row: int) -> str:
        if self.path.is_file():  # Not a pipe, so it can be read again to count the rows that were blank.
            with suppress(OSError, csv.Error), self.open() as text:
                records = csv.reader(itertools.islice(text, self.skipped, None), delimiter=self.separator)
                filled = (number for number, cells in enumerate(records) if "".join(cells).strip())
                row = next(itertools.islice(filled, max(row, 0), None), row)
        return f"row {self.skipped + row + 1}"


class _Pandas(Source):
    title = "the data frame"

    def __init__(self, frame: Any) -> None:
        self.index, self.length = frame.index, len(frame)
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
        if series.dtype.kind in "biufM" and not series.hasnans:
            return series.to_numpy("M8[ns]" if series.dtype.kind == "M" else None)
        try:
            codes, values = series.factorize()
        except TypeError:  # Lists and arrays have no hash.
            codes, values = series.map(hashable).factorize()
        return Coded(codes, list(map(_plain, values.tolist())))

    def row(self, row: int) -> str:
        return f"row {self.index[row : row + 1].tolist()[0]!r}"


class _Polars(Source):
    title = "the data frame"

    def __init__(self, frame: Any) -> None:
        self.frame, self.names, self.length = frame, frame.columns, len(frame)

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        series = self.frame.to_series(index)
        if (
            not series.null_count()
            and not series.dtype.is_nested()
            and series[:1].to_numpy().dtype.kind in "biufM"
        ):
            return series.to_numpy()
        if str(series.dtype).startswith(("String", "Categorical", "Enum")):
            import polars as pl

            texts = series.drop_nulls().unique().cast(str)
            places = series.cast(pl.Enum(texts)).to_physical().cast(int).fill_null(-1)
            return Coded(places.to_numpy(), texts.to_list())
        rows = series.to_frame("value")
        seen = rows.drop_nulls().unique().with_row_index("code")
        codes = rows.join(seen, on="value", how="left", maintain_order="left")["code"].cast(int).fill_null(-1)
        return Coded(codes.to_numpy(), list(map(frozen, seen["value"].to_list())))

    def row(self, row: int) -> str:
        return f"row {row}"


def _literal(path: Path) -> str:
    """A path as an SQL string that matches no other file."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


def _stored(value: Any) -> Any:
    """A typed file's value as a label. Accents are spelled one way, as in a CSV file."""
    return unicodedata.normalize("NFC", str(value)) if isinstance(value, str | uuid.UUID) else frozen(value)


def _plain(value: Any) -> Any:
    """Python's own number for NumPy's. The user's own objects, such as NamedTuples, are kept."""
    return value.item() if isinstance(value, np.generic) else value
