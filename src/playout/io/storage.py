"""Arrays and their description in one file: safetensors with JSON metadata. Reading one runs no code."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from playout.errors import PlayoutError
from playout.util.files import PathLike, replacing

VERSION = 1
_FORMAT = "playout"
_MALFORMED = LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError


class Contents(NamedTuple):
    """What is to be stored. `metadata` is JSON, and the arrays hold plain numbers."""

    kind: str
    metadata: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Stored:
    """What a file holds. Kernels check no bounds, so check whatever will serve as an index or a size."""

    path: PathLike
    kind: str
    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def array(self, name: str, dtype: Any, shape: Sequence[int | None]) -> np.ndarray:
        """The array `name`, which must have this dtype and shape. None stands for any length."""
        self.require(name in self.arrays, f"it has no array {name!r}")
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
        self.require(fits and array.dtype == dtype, f"its array {name!r} is {array.dtype} {array.shape}")
        return array

    def require(self, condition: Any, otherwise: str) -> None:
        if not condition:
            raise _damaged(self.path, otherwise)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Report an error from interpreting the contents, such as a missing key, as damage to the file."""
        try:
            yield
        except PlayoutError:
            raise
        except _MALFORMED as error:
            raise _damaged(self.path, f"its description is inconsistent ({error!r:.100})") from error


def write(path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Replace `path` in one step. `metadata` is JSON, and the arrays hold plain numbers."""
    arrays, header = _prepared(kind, metadata, arrays)
    with replacing(path) as draft:
        draft.touch()  # Names a missing folder plainly, and gives the file the usual permissions.
        mode = draft.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, draft, header)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        draft.chmod(mode)


def read(path: PathLike, kind: str | None = None) -> Stored:
    """The contents of a file that `write` made, which must be of `kind` if that is given."""
    if not is_stored(path):
        raise PlayoutError(f"{path} is not a file that playout saved.")
    with _reporting_damage(path), safetensors.safe_open(path, "numpy") as file:
        header = file.metadata() or {}
        _check_header(path, header, kind)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _verified(path, header, arrays)


def to_bytes(kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """The bytes of the file that `write` would make."""
    return safetensors.numpy.save(*_prepared(kind, metadata, arrays))


def from_bytes(data: bytes, name: str) -> Stored:
    """What `read` would find in a file with these bytes. Errors call it `name`."""
    with _reporting_damage(name):
        arrays = safetensors.numpy.load(data)
        header_size = int.from_bytes(data[:8], "little")  # safetensors gives the metadata only of a file.
        header = json.loads(data[8 : 8 + header_size])["__metadata__"]
        _check_header(name, header, kind=None)
        return _verified(name, header, arrays)


def is_stored(path: PathLike) -> bool:
    """Whether the file begins as safetensors does: a length, then JSON."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(9)
    except OSError as error:
        raise PlayoutError(f"Cannot read {path}: {error.strerror or error}.") from error
    return head[5:] == b"\0\0\0{"


def _prepared(
    kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the header, as safetensors takes them."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(metadata)
    header = {"format": _FORMAT, "version": str(VERSION), "kind": kind, "metadata": text}
    return contiguous, header | {"checksum": _checksum(text, contiguous)}


def _verified(path: PathLike, header: Mapping[str, str], arrays: dict[str, np.ndarray]) -> Stored:
    if header["checksum"] != _checksum(header["metadata"], arrays):
        raise _damaged(path, "its contents do not match their checksum")
    return Stored(path, header["kind"], dict(json.loads(header["metadata"])), arrays)


@contextmanager
def _reporting_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise _damaged(path, f"it is cut short or malformed ({error})") from error


def _check_header(path: PathLike, header: Mapping[str, str], kind: str | None) -> None:
    if header.get("format") != _FORMAT:
        raise PlayoutError(f"{path} is a safetensors file, but not one that playout saved.")
    if int(header["version"]) > VERSION:
        raise PlayoutError(
            f"{path} has format version {header['version']}, and this playout reads version {VERSION}. "
            "It was saved by a newer playout: upgrade to read it."
        )
    if kind not in (None, header["kind"]):
        raise PlayoutError(f"{path} holds a {header['kind']}, not a {kind}.")


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    code = zlib.crc32(text.encode())
    for name in sorted(arrays):
        code = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, code)
    return f"{code:08x}"


def _damaged(path: PathLike, reason: str) -> PlayoutError:
    return PlayoutError(f"{path} is damaged: {reason}. Copy it again from its source, or save it again.")
