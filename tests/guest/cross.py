"""Builds for arm64 against a sysroot, and finds the shared libraries that the results need."""

import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from .errors import GuestError
from .host import call, require

TRIPLET = "aarch64-linux-gnu"
LIBRARY_FOLDER = f"usr/lib/{TRIPLET}"
LOADER = "ld-linux-aarch64.so.1"
EM_AARCH64 = (183).to_bytes(2, "little")

CROSS_FILE = """\
[binaries]
c = ['{triplet}-gcc', '--sysroot={sysroot}']
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{sysroot}'
pkg_config_libdir = ['{sysroot}/usr/lib/{triplet}/pkgconfig', '{sysroot}/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def build_project(sysroot: Path, source_dir: Path, build_dir: Path) -> None:
    """Runs meson where `build_dir` is not yet set up for this sysroot, and then ninja."""
    require("meson", "ninja", "pkg-config")
    settings = CROSS_FILE.format(triplet=TRIPLET, sysroot=sysroot)
    cross_file, ninja_file = build_dir / "arm64.ini", build_dir / "build.ninja"
    if not (ninja_file.exists() and cross_file.exists() and cross_file.read_text() == settings):
        # meson reads a cross file only on a folder's first set-up.
        shutil.rmtree(build_dir / "meson-private", ignore_errors=True)
        ninja_file.unlink(missing_ok=True)
        build_dir.mkdir(parents=True, exist_ok=True)
        cross_file.write_text(settings)
        call("meson", "setup", "--cross-file", cross_file, build_dir, source_dir)
    call("ninja", "-C", build_dir)


def compile_program(
    sysroot: Path, sources: Sequence[str | Path], output: Path, flags: Sequence[str]
) -> None:
    """Passes `flags` last, so that they can name libraries."""
    output.parent.mkdir(parents=True, exist_ok=True)
    call(f"{TRIPLET}-gcc", f"--sysroot={sysroot}", "-o", output, *sources, *flags)


def runtime_files(sysroot: Path, files: Collection[Path]) -> dict[str, Path]:
    """Returns the loader and the libraries that `files` need at any depth, by guest path.

    A library that the sysroot lacks is left to the guest's loader, since the test may bring it.
    """
    folder = sysroot / LIBRARY_FOLDER
    runtime = {f"/usr/lib/{LOADER}": folder / LOADER}
    # glibc loads libgcc_s by itself, to unwind in pthread_exit() and backtrace().
    pending = ["libgcc_s.so.1", *(name for file in files for name in _needed(file))]
    while pending:
        name = pending.pop()
        path = f"/{LIBRARY_FOLDER}/{name}"
        if "/" not in name and path not in runtime and (folder / name).exists():
            runtime[path] = folder / name
            pending += _needed(folder / name)
    return runtime


def _needed(file: Path) -> list[str]:
    with file.open("rb") as stream:
        header = stream.read(20)
    if header[:4] != b"\x7fELF" or header[18:] != EM_AARCH64:
        return []
    try:
        dynamic = call(f"{TRIPLET}-readelf", "--dynamic", "--wide", file)
    except GuestError:
        # A test may bring a corrupt binary on purpose.
        return []
    return re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)
