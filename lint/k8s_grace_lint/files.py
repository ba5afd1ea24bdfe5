"""Reading a file within the limit of size, and replacing one safely."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedIOBase, RawIOBase
from typing import BinaryIO

MAX_FILE_BYTES = 64 * 1024 * 1024


def read_bytes(file: BinaryIO | BufferedIOBase | RawIOBase) -> bytes:
    """At most one byte past the limit, so that an endless stream is refused too."""
    chunks, size = [], 0
    while size <= MAX_FILE_BYTES and (chunk := file.read(min(max(size, 1 << 16), 1 << 23))):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


def decoded(data: bytes) -> str:
    if data.isascii():
        return data.decode()
    import webencodings

    text: str = webencodings.decode(data, webencodings.UTF8)[0]
    return text


def replace_file(path: str, content: Iterable[bytes]) -> None:
    """A reader, or a crash, sees the old file or the new one, and never a part.

    Writes through a symlink, and keeps the mode and, where we may, the owner.
    """
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):  # a pipe or a device
        with open(path, "wb") as file:
            file.writelines(content)
        return
    target = os.path.realpath(path)
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", path)
    mode = 0o600 if exists else 0o666
    # Named before it is made, unlike tempfile's, so that no signal can come between the two.
    temporary = os.path.join(os.path.dirname(target), f".k8s-grace-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            _copy_permissions(target, temporary)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _copy_permissions(old: str, new: str) -> None:
    status = os.stat(old)
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(new, status.st_uid, status.st_gid)
    os.chmod(new, stat.S_IMODE(status.st_mode))


def text_of(name: str) -> str:
    """Empty if it cannot be read, which is for a run that names it to report."""
    try:
        with open(name, "rb") as file:
            data = read_bytes(file)
    except OSError:
        return ""
    return decoded(data) if len(data) <= MAX_FILE_BYTES else ""


def with_lf(text: str) -> str:
    """For patterns that go by lines. To YAML, CR ends a line too, alone or before LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
