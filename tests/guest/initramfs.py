"""Writes a root file system as a "newc" cpio archive, which needs no privilege."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Entry(NamedTuple):
    mode: int
    content: bytes = b""
    mtime: int = 0


class Initramfs:
    """A tree owned by root and readable by all. Paths are absolute; parents appear as needed."""

    def __init__(self) -> None:
        self._entries = {PurePosixPath("/"): _Entry(stat.S_IFDIR | 0o755)}

    def add_folder(self, path: str, mode: int = 0o755) -> None:
        self._add(path, _Entry(stat.S_IFDIR | mode))

    def add_link(self, path: str, target: str) -> None:
        self._add(path, _Entry(stat.S_IFLNK | 0o777, os.fsencode(target)))

    def add_text(self, path: str, text: str) -> None:
        self._add(path, _Entry(stat.S_IFREG | 0o644, text.encode()))

    def add_files(self, files: Mapping[str, Path]) -> None:
        """Copies host files, following links, and keeping their mtime and whether they execute."""
        for path, source in files.items():
            status = source.stat()
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            self._add(path, _Entry(stat.S_IFREG | mode, source.read_bytes(), int(status.st_mtime)))

    def write(self, archive: Path) -> None:
        with archive.open("wb") as out:
            for path, entry in self._entries.items():
                out.write(_record(str(path.relative_to("/")), entry))
            out.write(_record("TRAILER!!!", _Entry(mode=0)))

    def _add(self, path: str, entry: _Entry) -> None:
        # The kernel unpacks in order and makes no parents.
        for parent in reversed(PurePosixPath(path).parents):
            self._entries.setdefault(parent, _Entry(stat.S_IFDIR | 0o755))
        self._entries[PurePosixPath(path)] = entry


def _record(path: str, entry: _Entry) -> bytes:
    name = os.fsencode(path) + b"\0"
    # inode, mode, uid, gid, links, mtime, size, four device numbers, name size, checksum
    fields = (0, entry.mode, 0, 0, 1, entry.mtime, len(entry.content), 0, 0, 0, 0, len(name), 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields)
    return _padded(header + name) + _padded(entry.content)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
