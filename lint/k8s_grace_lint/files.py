"""Replacing a file so that a reader, or a crash, sees the old one or the new one."""

import errno
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress


def replace_file(path: str, content: Iterable[bytes]) -> None:
    """Writes through a symlink, and keeps the mode and, where we may, the owner.

    A new file too is there whole, or not at all.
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
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(new, os.stat(old).st_uid, os.stat(old).st_gid)
    shutil.copymode(old, new)
