"""CSV and TSV files as people save them: the header's place, the separator, and each row's number."""

import csv
import gzip
import io
import itertools
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from playout.errors import PlayoutError, TooLargeError
from playout.io.files import File, literal
from playout.io.source import column_key
from playout.util.memory import available_bytes

TITLE_LINES = 100
LONGEST_LINE = 2_000_000  # DuckDB's limit.
SEPARATORS = ",;\t|"
ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_LAST_ROW = "~end of the rows~"


class TextFile(File):
    """Delimited text. Its header is the first line that names the most of the `expected` columns."""

    separator: str

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self.explained(), self.open() as text:
            top = list(itertools.islice(self.pieces(text.readline), TITLE_LINES))
            if not any(map(str.strip, top)):
                raise PlayoutError(f"{path} is empty.")
            wanted = set(map(column_key, expected))

            def fit(line: str) -> tuple[int, bool]:
                words = [column_key(word) for word in re.split(f'[{SEPARATORS}"]', line) if word.strip()]
                return len(wanted.intersection(words)), len(words) > 1

            header = max(top, key=fit)
            self.skipped = top.index(header) + 1
            advice = f". Its header must be among the first {TITLE_LINES} lines." * (not fit(header)[0])
            with self.explained(advice), self.scratch() as folder:
                self.read_header(header, folder / "header")
                self.load(top[self.skipped :], text, folder / "body")
        self.measure()

    def pieces(self, read: Callable[[int], str]) -> Iterator[str]:
        while True:
            with self.explained():
                piece = read(LONGEST_LINE)
            if not piece:
                return
            if len(piece) == LONGEST_LINE and "\n" not in piece:
                raise PlayoutError(f"Cannot read {self.path}: a line is over 2 MB long. Is it a CSV file?")
            yield piece

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        try:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder)
        except OSError as error:
            raise PlayoutError(
                f"Cannot make a temporary copy of {self.path} to read it: {error.strerror}. "
                "Set TMPDIR to a folder with room for it, or save it as Parquet."
            ) from error

    def open(self) -> IO[str]:
        import chardet

        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        room = available_bytes() // 2
        with opener(self.path, "rb") as file:
            data = file.read(room)
        if len(data) == room:
            raise TooLargeError(f"Cannot read {self.path}: it is larger than half of the free memory.")
        encoding = chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=ENCODINGS)["encoding"]
        if encoding is None:
            raise PlayoutError(f"Cannot read {self.path}: it is not text. Unpack any archive but a .gz.")
        return io.TextIOWrapper(io.BytesIO(data), encoding)

    def read_header(self, header: str, scratch: Path) -> None:
        """DuckDB finds the separator in this line alone: below it, decimal commas would mislead it."""
        scratch.write_text(header, encoding="utf-8")
        line = f"""{literal(scratch)}, header = false, all_varchar = true, skip = 0, comment = '',
                   quote = '"', escape = '"', hive_partitioning = false"""
        self.separator = self.database.sql(f"SELECT Delimiter FROM sniff_csv({line})").fetchall()[0][0]
        names = self.database.sql(f"FROM read_csv({line})").fetchall()[0]
        self.names = [(name or "").strip().removeprefix("'") for name in names]

    def load(self, top: list[str], rest: IO[str], body: Path) -> None:
        """The rows go through a copy: DuckDB's strict mode, which loses no row, takes only one kind of line end."""
        quoted = False
        with rest, body.open("w", encoding="utf-8", newline="") as copy:
            copy.write("\n" * self.skipped)
            for piece in itertools.chain(top, self.pieces(rest.read)):
                quoted |= '"' in piece
                copy.write(piece)
            copy.write(f"\n{_LAST_ROW}\n")
        names = [f"c{i}" for i in range(len(self.names))]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        self.database.execute(
            f"""CREATE TABLE sheet AS FROM read_csv(
                    {literal(body)}, columns = {{{columns}}}, delim = '{self.separator}', quote = '"',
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
