"""Fetches what a guest is made of: a kernel, some of its modules, busybox and a sysroot."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .apt import Apt
from .cache import cached_folder
from .errors import GuestError, GuestUnavailable
from .host import require

# Part of the cache's key: raise it when the same recipe would give a different folder.
LAYOUT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    architecture: str  # in Debian's spelling
    kernel_metapackage: str
    modules: tuple[str, ...]  # in loading order
    sysroot_packages: tuple[str, ...] = ()
    linux: str = "6.1"


@dataclass(frozen=True)
class Pieces:
    kernel: Path
    modules: tuple[Path, ...]  # in loading order
    busybox: Path
    sysroot: Path


def fetch(recipe: Recipe) -> Pieces:
    """Returns the pieces from the cache, filling it if need be. Raises GuestUnavailable."""
    folder = cached_folder(
        recipe.architecture, f"{LAYOUT_VERSION} {recipe}", lambda empty: _fill(empty, recipe)
    )
    return Pieces(
        kernel=next(folder.glob("boot/vmlinuz-*")),
        modules=tuple(next(folder.glob(f"lib/modules/**/{name}.ko*")) for name in recipe.modules),
        busybox=folder / "bin/busybox",
        sysroot=folder / "sysroot",
    )


def fetch_root(architecture: str, packages: tuple[str, ...], alone: tuple[str, ...]) -> Path:
    """A folder with `packages` and all that they need unpacked in it, and `alone` as they are."""

    def fill(root: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="hotline-apt-") as state:
            apt = Apt(architecture, Path(state))
            _make_sysroot(apt, packages, root)
            apt.unpack(alone, root)

    return cached_folder(f"{architecture}-root", f"{LAYOUT_VERSION} {packages} {alone}", fill)


def _fill(folder: Path, recipe: Recipe) -> None:
    require("apt-get", "apt-cache", "dpkg-deb", "tar")
    kernel_files = ["./boot/vmlinuz-*", *(f"*/{name}.ko*" for name in recipe.modules)]
    try:
        with tempfile.TemporaryDirectory(prefix="hotline-apt-") as state:
            apt = Apt(recipe.architecture, Path(state))
            apt.unpack([_kernel_package(apt, recipe)], folder, kernel_files)
            apt.unpack(["busybox-static"], folder, ["./bin/busybox"])
            if recipe.sysroot_packages:
                _make_sysroot(apt, recipe.sysroot_packages, folder / "sysroot")
    except GuestError as error:
        raise GuestUnavailable(
            f"cannot get Debian 12's {recipe.architecture} packages from this host's apt sources: "
            f"{error}"
        ) from error


def _kernel_package(apt: Apt, recipe: Recipe) -> str:
    for package in apt.dependencies(recipe.kernel_metapackage):
        if package.startswith(f"linux-image-{recipe.linux}."):
            return package
    raise GuestError(f"they have no {recipe.kernel_metapackage} that is Linux {recipe.linux}")


def _make_sysroot(apt: Apt, packages: tuple[str, ...], root: Path) -> None:
    for name in ("bin", "sbin", "lib"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    apt.unpack(apt.closure(packages), root)

    # An absolute link would lead the linker out of the sysroot, to the host's library.
    for link in list((root / "usr").rglob("*")):
        if link.is_symlink() and link.readlink().is_absolute():
            target = root / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
