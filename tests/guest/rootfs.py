"""Lays out the root file system that all guests share. init.sh brings it to life."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from .initramfs import Initramfs
from .pieces import Pieces

WORKING_FOLDER = "/scratch"
LINKS_INTO_USR = ("/bin", "/sbin", "/lib", "/lib64")
KERNEL_MOUNTS = ("/dev", "/proc", "/sys")

PASSWD = """\
root:x:0:0::/root:/bin/sh
alice:x:1000:1000::/tmp:/bin/sh
bob:x:1001:1001::/tmp:/bin/sh
nobody:x:65534:65534::/nonexistent:/bin/false
"""
GROUP = """\
root:x:0:
alice:x:1000:
bob:x:1001:
nogroup:x:65534:
"""


def skeleton(pieces: Pieces, script: str) -> Initramfs:
    """Returns a root that boots and runs `script`."""
    root = Initramfs()
    for folder in (*KERNEL_MOUNTS, "/root", "/run", "/var/lib", "/guest/bin"):
        root.add_folder(folder)
    for folder in (WORKING_FOLDER, "/out", "/tmp", "/var/tmp"):
        root.add_folder(folder, 0o1777)
    for link in LINKS_INTO_USR:
        root.add_folder(f"/usr{link}")
        root.add_link(link, f"usr{link}")

    root.add_text("/etc/passwd", PASSWD)
    root.add_text("/etc/group", GROUP)
    root.add_text("/guest/script", script)
    root.add_files({"/init": Path(__file__).with_name("init.sh"), "/guest/busybox": pieces.busybox})
    for position, module in enumerate(pieces.modules):
        root.add_files({f"/guest/modules/{position:02}-{module.name}": module})
    return root


def place(files: Mapping[str, str | Path], covered: tuple[str, ...] = ()) -> dict[str, Path]:
    """Turns a test's files and folders into single files, keyed by absolute guest path.

    Raises ValueError for a path that a mount would hide: one of the kernel's, or one of `covered`.
    """
    placed = {}
    for name, source in files.items():
        path = posixpath.normpath(posixpath.join(WORKING_FOLDER, name))
        for mount in (*KERNEL_MOUNTS, *covered):
            if Path(path).is_relative_to(mount):
                raise ValueError(f"cannot put a file at {path}: a mount covers {mount}")
        if Path(source).is_dir():
            children = {f"{path}/{child.name}": child for child in Path(source).iterdir()}
            placed.update(place(children, covered))
        else:
            placed[path] = Path(source)
    return placed
