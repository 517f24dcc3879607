"""Columns out of files, through DuckDB. `text_files.py` adds delimited text."""

import glob
import re
import unicodedata
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from playout.errors import PlayoutError, TooLargeError
from playout.io.cells import hashable, label
from playout.io.numbers import DOUBTFUL
from playout.io.source import PARQUET_SUFFIXES, Coded, Ranks, Source, suffix

_DECIMAL = re.compile(r"-?[0-9]+([.,])[0-9]+")
_TOP = "(FROM sheet LIMIT 100)"


class File(Source):
    """A file as the DuckDB view `sheet`, with the columns c0, c1..."""

    def __init__(self, path: Path) -> None:
        import duckdb

        self.path, self.title = path, str(path)
        self.marks = set()
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(config={**offline, "temp_directory": ""})
        self.database.execute("SET enable_progress_bar = false")

    def measure(self) -> None:
        with self.explained():
            self.kinds = [str(kind) for kind in self.database.sql("FROM sheet").types]
            self.length = self.database.sql("SELECT count(*) FROM sheet").fetchall()[0][0]

    def column(self, index: int, hint: Literal["real", "whole"]) -> np.ndarray | Coded:
        name, kind = f"c{index}", self.kinds[index]
        forms = []
        if kind == "BIGINT":  # Reading is mostly writing fresh memory, so half the bytes take half the time.
            forms = [f"try_cast({name} AS INTEGER)", name]
        elif re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DOUBLE|FLOAT", kind):
            forms = [name]
        elif kind.startswith(("TIMESTAMP", "DATE")) and "[" not in kind:
            forms = [name if kind == "TIMESTAMP_NS" else f"make_timestamp(epoch_us({name}))"]
        elif kind == "VARCHAR" and self.separator and hint == "whole":
            with self.explained():
                for whole in "INTEGER", "BIGINT":  # Most text shows itself in the first rows.
                    if (
                        self.as_whole(name, whole, _TOP) is not None
                        and (found := self.as_whole(name, whole, "sheet")) is not None
                    ):
                        return found
        elif kind == "VARCHAR" and self.separator and hint == "real":
            forms = [self.as_real(name)]
        elif kind.startswith("DECIMAL") or (kind == "VARCHAR" and hint == "real"):
            forms = [f"try_cast({name} AS DOUBLE)"]
        with self.explained():
            for form in forms:  # Most text shows itself in the first rows.
                if not np.ma.is_masked(self.fetch(form, _TOP)) and not np.ma.is_masked(
                    values := self.fetch(form, "sheet")
                ):
                    return np.asarray(values)
            return self.coded(name, kind)

    def as_whole(self, name: str, kind: str, rows: str) -> np.ndarray | None:
        """A column of text as whole numbers, if it has nothing but their digits. DuckDB would also take 007 or 2.5."""
        query = f"SELECT try_cast({name} AS {kind}) AS value, least(strlen({name}), 99)::UTINYINT AS length FROM {rows}"
        values, lengths = self.database.sql(query).fetchnumpy().values()
        if np.ma.is_masked(values):
            return None
        digits, sizes = (values < 0) + np.uint8(1), abs(values)
        for power in range(1, len(str(sizes.max(initial=0)))):
            digits += sizes >= 10**power
        return np.asarray(values) if (digits == lengths).all() else None

    def as_real(self, name: str) -> str:
        """The SQL for a column of text as numbers, with NULL for any that needs a closer look, as 1.250 may."""
        with self.explained():
            top = self.fetch(f"coalesce({name}, '')", _TOP)
        shown = {
            found[1] for text in top if (found := _DECIMAL.fullmatch(text)) and not DOUBTFUL.fullmatch(text)
        }
        self.marks |= shown
        marks = shown or self.marks or {"," if self.separator == ";" else "."}
        if marks == {"."} or (self.has_typed_numbers and not shown):
            return f"try_cast({name} AS DOUBLE)"
        text = f"replace({name}, ',', '.')" if shown == {","} else name
        return f"if(contains({name}, '.'), NULL, try_cast({text} AS DOUBLE))"

    def ranks(self, index: int) -> Ranks | None:
        name = f"c{index}"
        if self.kinds[index] not in ("VARCHAR", "UUID"):
            return None
        with self.explained():
            is_number = f"try_cast(replace({name}, ',', '.') AS DOUBLE) IS NOT NULL"
            if self.separator and self.fetch(is_number, _TOP).all():
                return None
            codes = self.numbered(name, "nullif(nfc_normalize(trim(text)), '')")
            has_both_cases = self.fetch(
                "bool_or(text != lower(text)) AND bool_or(text != upper(text))", "seen"
            )[0]
            spellings = "count(DISTINCT lower(nfc_normalize(trim(text))))"
            return Ranks(
                codes, has_both_cases is np.True_ and bool(self.fetch(spellings, "seen")[0] <= codes.max())
            )

    def coded(self, name: str, kind: str) -> Coded:
        codes = self.numbered(name, "text")
        (found,) = self.database.sql("SELECT list(value ORDER BY code) FROM seen").fetchall()[0]
        read = (lambda text: label(text.strip('"'))) if kind == "JSON" else _stored
        return Coded(codes, list(map(read, found or ())))

    def numbered(self, name: str, key: str) -> np.ndarray:
        """Each row's rank by `key`, an expression of its `text`, or -1 for NULL. The table `seen` lists them."""
        value = "text" if self.separator else f"any_value({name})"
        self.database.execute(
            f"""CREATE OR REPLACE TABLE seen AS
                WITH keyed AS MATERIALIZED (
                    SELECT *, {key} AS key
                    FROM (SELECT {name}::VARCHAR AS text, {value} AS value FROM sheet GROUP BY 1)
                )
                SELECT text, value, (dense_rank() OVER (ORDER BY key) - 1)::INTEGER AS code
                FROM keyed WHERE key IS NOT NULL"""
        )
        joined = self.database.sql(
            f"""SELECT place, code FROM seen JOIN (
                    SELECT {name}::VARCHAR AS text, (row_number() OVER () - 1)::UINTEGER AS place FROM sheet
                ) USING (text)"""
        ).fetchnumpy()
        codes = np.full(self.length, -1, np.int32)
        codes[joined["place"]] = joined["code"]
        return codes

    def fetch(self, expression: str, rows: str) -> np.ndarray:
        return self.database.sql(f"SELECT {expression} AS value FROM {rows}").fetchnumpy()["value"]

    @contextmanager
    def explained(self, advice: str = "") -> Iterator[None]:
        import duckdb

        try:
            yield
        except UnicodeError as error:
            raise PlayoutError(
                f"Cannot read {self.path}: it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
            ) from error
        except (OSError, EOFError, zlib.error) as error:
            raise PlayoutError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error
        except duckdb.OutOfMemoryException as error:
            raise TooLargeError(f"Cannot read {self.path}: it needs more memory than is free.") from error
        except duckdb.Error as error:
            lines = re.split(r"\n\s*(?:Possible|LINE|Try )", str(error))[0].splitlines()
            reason = " ".join(line[:200] for line in lines[:5]).partition("Error: ")[2]
            raise PlayoutError(f"Cannot read {self.path}: {reason.strip() or error}{advice}") from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise


class TypedFile(File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        is_parquet = suffix(path) in PARQUET_SUFFIXES
        with self.explained():
            if is_parquet:
                rows = self.database.sql(f"FROM read_parquet({literal(path)}, hive_partitioning = false)")
            else:
                # The formats match nothing, so that DuckDB never guesses whether day or month comes first.
                self.database.execute(
                    f"""CREATE TABLE records AS FROM read_json(
                            {literal(path)}, records = true, sample_size = -1, map_inference_threshold = -1,
                            field_appearance_threshold = 0, hive_partitioning = false,
                            dateformat = '~%Y', timestampformat = '~%Y')"""
                )
                rows = self.database.table("records")
            self.names = list(rows.columns)
            rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(self.names)))).create_view("sheet")
        self.measure()


def literal(path: Path) -> str:
    """A path as an SQL string that matches no other file."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


def _stored(value: Any) -> Any:
    """A typed file's value as a label. Accents are spelled one way, as in a CSV file."""
    return unicodedata.normalize("NFC", str(value)) if isinstance(value, str | uuid.UUID) else hashable(value)
