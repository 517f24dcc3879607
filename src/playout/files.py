"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playout.errors import PlayoutError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write; it replaces `path` once the block has succeeded.

    The new file has the old one's permissions. A pipe or a device, such as /dev/stdout, is written to instead.
    Unless it is `durable`, nobody waits for the disk, and a power cut may damage it.
    """
    target, is_stream = Path(path).resolve(), os.path.exists(path) and not os.path.isfile(path)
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
        draft.replace(target)
    except OSError as error:
        raise PlayoutError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
