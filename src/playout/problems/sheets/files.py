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
from playout.problems.sheets.cells import hashable, label
from playout.problems.sheets.source import PARQUET_SUFFIXES, Coded, Source, suffix

_TOP = "(FROM sheet LIMIT 100)"


class File(Source):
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
        forms = []
        if kind == "BIGINT":  # Reading is mostly writing fresh memory, so half the bytes take half the time.
            forms = [f"try_cast({name} AS INTEGER)", name]
        elif re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DOUBLE|FLOAT", kind):
            forms = [name]
        elif kind.startswith(("TIMESTAMP", "DATE")) and "[" not in kind:
            forms = [f"make_timestamp_ns(epoch_ns({name}))"]
        elif kind == "VARCHAR" and self.separator and hint == "whole":
            casts = f"try_cast({name} AS INTEGER)", f"try_cast({name} AS BIGINT)"
            forms = [f"if({cast}::VARCHAR = {name}, {cast}, NULL)" for cast in casts]
        elif kind.startswith("DECIMAL") or (kind == "VARCHAR" and hint == "real"):
            forms = [f"try_cast({name} AS DOUBLE)"]
        with self.explained():
            for form in forms:  # Most text shows itself in the first rows.
                if not np.ma.is_masked(self.fetch(form, _TOP)) and not np.ma.is_masked(
                    values := self.fetch(form, "sheet")
                ):
                    return np.asarray(values)
            return self.coded(name, kind)

    def ranks(self, index: int) -> np.ndarray | None:
        name = f"c{index}"
        if self.kinds[index] not in ("VARCHAR", "UUID"):
            return None
        with self.explained():
            is_number = f"try_cast(replace({name}, ',', '.') AS DOUBLE) IS NOT NULL"
            if self.separator and self.fetch(is_number, _TOP).all():
                return None
            return self.numbered(name, "nullif(nfc_normalize(trim(text)), '')")

    def coded(self, name: str, kind: str) -> Coded:
        codes = self.numbered(name, "text")
        (found,) = self.database.sql("SELECT list(value ORDER BY code) FROM seen").fetchall()[0]
        read = (lambda text: label(text.strip('"'))) if kind == "JSON" else _stored
        return Coded(codes, list(map(read, found or ())))

    def numbered(self, name: str, key: str) -> np.ndarray:
        """Each row's rank by `key`, an expression of its `text`, or -1 for NULL. The table `seen` lists them."""
        self.database.execute(
            f"""CREATE OR REPLACE TABLE seen AS
                SELECT text, value, (dense_rank() OVER (ORDER BY {key}) - 1)::INTEGER AS code
                FROM (SELECT {name}::VARCHAR AS text, any_value({name}) AS value FROM sheet GROUP BY 1)
                WHERE {key} IS NOT NULL"""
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
                f"Cannot read {self.path}: it is not UTF-8 text. Save it as CSV UTF-8."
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
