"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playout.errors import PlayoutError

PathLike = str | os.PathLike[str]
_PAUSES = 0.01, 0.04, 0.15  # Seconds. A virus scanner or `read_csv` soon lets go of a file.


class HeldOpen(PlayoutError):
    """A file cannot be replaced. On Windows that is so while any program has it open."""


def newer_copy(path: PathLike) -> Path:
    """Where a run saves in the meantime, while its log or checkpoint is held open."""
    target = Path(path).resolve()
    return target.with_name(f"{target.name}.newer")


def move_over(draft: Path, target: Path) -> None:
    """Replace `target` in one step, waiting a moment for its readers; or raise `HeldOpen`."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    try:
        draft.replace(target)
    except PermissionError as error:
        raise HeldOpen(
            f"Cannot write {target}: {error.strerror}. Another program may have it open."
        ) from error


@contextmanager
def replacing(path: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write; it replaces `path` once the block has succeeded.

    The new file has the old one's permissions. A pipe or a device, such as /dev/stdout, is written to instead.
    Unless it is `durable`, nobody waits for the disk, and a power cut may damage it.
    """
    target = Path(path).resolve()
    is_stream = os.path.exists(path) and not os.path.isfile(path)
    folder = Path(tempfile.gettempdir()) if is_stream else target.parent
    draft = folder / f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.part"
    try:
        yield draft
        with draft.open("rb+") as written:
            if is_stream:
                with Path(path).open("ab") as stream:
                    shutil.copyfileobj(written, stream)
                return
            if durable:
                os.fsync(written.fileno())
        with suppress(OSError):
            shutil.copymode(target, draft)
        move_over(draft, target)
    except OSError as error:
        raise PlayoutError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
