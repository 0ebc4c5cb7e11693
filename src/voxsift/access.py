"""Who may read what we write: nobody who could not read its input, and in place just those who could before."""

import ctypes
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_ACL = "system.posix_acl_access"
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4


def allowed_by(sources: Sequence[Path]) -> int:
    """The permission bits that something made from `sources` may have. Its owner keeps all."""
    mode = 0o777
    for source in sources:
        mode &= source.stat().st_mode | 0o700
    return mode


def restrict(path: Path, sources: Sequence[Path]) -> None:
    """Take from `path` whatever access one of `sources` does not give."""
    status = path.stat()
    mode = status.st_mode & (allowed_by(sources) | 0o7000)
    for source in sources:
        theirs = source.stat()
        if (theirs.st_mode ^ theirs.st_mode >> 3) & 0o4 and (
            theirs.st_gid != status.st_gid or _ACL in _attributes(source) + _attributes(path)
        ):  # the group's bits stand for other people here than there
            mode &= ~0o077
    if mode != stat.S_IMODE(status.st_mode):
        with suppress(PermissionError):  # from FAT and some shares, where all files have one mode
            path.chmod(mode)


def inherit(path: Path, old: Path) -> None:
    """Give `path` the owner, extended attributes and mode of `old`, or raise OSError."""
    ours, theirs = path.stat(), old.stat()
    if (ours.st_uid, ours.st_gid) != (theirs.st_uid, theirs.st_gid):
        os.chown(path, theirs.st_uid, theirs.st_gid)
    if sys.platform == "darwin":  # where Python has no call for attributes
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.copyfile(bytes(old), bytes(path), None, _COPYFILE_ACL | _COPYFILE_XATTR):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    elif sys.platform == "linux":
        present, wanted = ({name: os.getxattr(file, name) for name in _attributes(file)} for file in (path, old))
        if _ACL in present.keys() - wanted:  # from the folder's default
            os.removexattr(path, _ACL)
        for name, value in wanted.items() - present.items():
            os.setxattr(path, name, value)
    if path.stat().st_mode != theirs.st_mode:
        path.chmod(stat.S_IMODE(theirs.st_mode))


def make_folder(folder: Path, like: Path, levels: int) -> None:
    """Make `folder`, no more open than `like`; and so for this many `levels` of their parents."""
    if not folder.is_dir():
        if levels:
            make_folder(folder.parent, like.parent, levels - 1)
        folder.mkdir(allowed_by([like]), parents=True, exist_ok=True)
        restrict(folder, [like])


def _attributes(path: Path) -> list[str]:
    with suppress(OSError):  # the file system has none
        return os.listxattr(path) if sys.platform == "linux" else []
    return []
