"""The amd64 guest: the host's own programs, on a kernel that a test is free to reconfigure."""

import os
import platform
from collections.abc import Mapping
from pathlib import Path

from . import rootfs
from .errors import GuestUnavailable
from .host import require
from .initramfs import Initramfs
from .pieces import Recipe, fetch
from .qemu import Machine, boot
from .result import Result

QEMU = "qemu-system-x86_64"
SHARE_USR = "local,path=/usr,mount_tag=usr,readonly=on,security_model=none,multidevs=remap"
RECIPES = {
    "6.1": Recipe(
        architecture="amd64",
        kernel_metapackage="linux-image-amd64",
        modules=(
            *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev"),
            *("virtio_pci", "virtio_blk", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
        ),
    ),
    # QEMU emulates AMD's virtualization, so this one can be a KVM host.
    "6.12": Recipe(
        architecture="amd64",
        kernel_metapackage="linux-image-6.12-amd64",
        modules=(
            *("virtio_blk", "netfs", "9pnet", "9pnet_virtio", "9p"),
            *("irqbypass", "kvm", "ccp", "kvm-amd"),
        ),
        linux="6.12",
    ),
}


class Amd64Guest:
    """Making one fetches its pieces, or raises GuestUnavailable. Each run() boots afresh."""

    def __init__(self, linux: str = "6.1") -> None:
        if platform.machine() != "x86_64" or not Path("/lib64").is_symlink():
            raise GuestUnavailable("the amd64 guest needs an x86-64 host with a merged /usr")
        require(QEMU)
        self._pieces = fetch(RECIPES[linux])

    def run(
        self,
        script: str,
        files: Mapping[str, str | Path] | None = None,
        *,
        cpus: int = 2,
        memory_mb: int = 1024,
        timeout: float = 120,
    ) -> Result:
        """Runs `script` as root under the host's `sh -e`, in a writable working folder.

        `files` maps guest paths, absolute or relative to that folder, to host files or folders.
        None may lie in /usr, which is the host's and read-only. busybox supplies the commands
        that the host lacks. There is no PMU.

        Raises GuestError if the guest panics, stops early or outlasts `timeout` host seconds.
        """
        root = rootfs.skeleton(self._pieces, script)
        _add_what_usr_refers_to(root)
        root.add_files(rootfs.place(files or {}, covered=("/usr", *rootfs.LINKS_INTO_USR)))

        machine = Machine(
            command=[QEMU, "-accel", "tcg,thread=single", "-cpu", "max", "-virtfs", SHARE_USR],
            disk_device="virtio-blk-pci",
            kernel=self._pieces.kernel,
            # The check of the timer's interrupt panics if a busy host delivers that too late.
            kernel_arguments=f"console=ttyS0 usr=host no_timer_check {_clock_arguments()}",
            cpus=cpus,
            memory_mb=memory_mb,
        )
        return boot(machine, root, timeout)


def _clock_arguments() -> str:
    """Has the guest keep time by the TSC, which under emulation is the host's own.

    Without the TSC, the kernel picks the HPET, and clock_gettime() leaves the vDSO. It is told the
    frequency, since what it measures against emulated timers on a busy host can be far off, and
    then every deadline in the guest is too. On x86, a BogoMIPS is half a million ticks a second.
    """
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    bogomips = next(float(line.partition(":")[2]) for line in lines if line.startswith("bogomips"))
    return f"tsc=reliable tsc_early_khz={round(bogomips * 500)}"


def _add_what_usr_refers_to(root: Initramfs) -> None:
    root.add_files({"/etc/ld.so.cache": Path("/etc/ld.so.cache")})
    for link in Path("/etc/alternatives").iterdir():
        if link.is_symlink():
            root.add_link(str(link), os.readlink(link))
