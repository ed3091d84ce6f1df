"""Boots a root file system once, under software emulation and with no network."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .initramfs import Initramfs
from .result import Result, failure, read_result


@dataclass(frozen=True)
class Machine:
    command: Sequence[str]  # QEMU, and the options that are particular to this guest
    disk_device: str
    kernel: Path
    kernel_arguments: str
    cpus: int
    memory_mb: int


def boot(machine: Machine, root: Initramfs, timeout: float) -> Result:
    """Waits for the guest to power off. Raises GuestError after `timeout` seconds."""
    with tempfile.TemporaryDirectory(prefix="hotline-guest-") as folder:
        console, disk = Path(folder, "console"), Path(folder, "disk")
        root.write(Path(folder, "initramfs"))
        console.touch()
        with disk.open("wb") as sparse:
            # /out lives in memory, so it always fits.
            sparse.truncate(machine.memory_mb << 20)

        try:
            qemu = subprocess.run(
                _command(machine),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise failure(f"the guest timed out after {timeout:g} s", console) from None
        if qemu.returncode != 0:
            raise failure(f"QEMU exited with {qemu.returncode}: {qemu.stderr.strip()}", console)
        return read_result(console, disk)


def _command(machine: Machine) -> list[str]:
    return [
        *machine.command,
        *("-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none", "-display", "none"),
        *("-smp", str(machine.cpus), "-m", str(machine.memory_mb)),
        *("-serial", "file:console"),
        *("-drive", "file=disk,format=raw,if=none,id=out,cache=unsafe"),
        *("-device", f"{machine.disk_device},drive=out"),
        *("-kernel", str(machine.kernel), "-initrd", "initramfs"),
        *("-append", f"{machine.kernel_arguments} quiet oops=panic panic=-1"),
    ]
