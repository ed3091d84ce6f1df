"""The systemd guest: the arm64 guest, with Debian's systemd as PID 1 on an ext4 root."""

import shutil
import tempfile
from pathlib import Path

from . import arm64, cross, rootfs
from .apt import Apt
from .cache import cached_folder
from .errors import GuestError, GuestUnavailable
from .host import call, require
from .pieces import fetch
from .qemu import Machine, boot
from .result import Result

PACKAGES = ("systemd", "dash", "dbus", "util-linux")
UNWANTED = ("usr/share/doc", "usr/share/locale", "usr/share/man")

# Units that only cost time here. Some wait for udev, which is not installed.
MASKED = ("getty.target", "ldconfig.service", "systemd-journal-catalog-update.service")
MASKED += ("systemd-logind.service", "systemd-random-seed.service", "timers.target")

UNIT = """\
[Unit]
After=multi-user.target
Wants=multi-user.target

[Service]
ExecStart=/guest/busybox sh /guest/systemd_run.sh
StandardOutput=tty
TTYPath=/dev/console
"""


class SystemdGuest(arm64.Arm64Guest):
    def __init__(self) -> None:
        super().__init__()
        require("mke2fs")
        self._base = cached_folder("systemd", f"{PACKAGES} {UNWANTED}", _unpack_systemd)

    def add_library(self, name: str, installed: Path) -> None:
        """Puts one of the sysroot's into the tree, for a program that loads it by itself."""
        folder = installed / cross.LIBRARY_FOLDER
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(self._pieces.sysroot / cross.LIBRARY_FOLDER / name, folder)

    def boot(self, script: str, installed: Path, timeout: float = 900) -> Result:
        """Runs `script` as run() does, once systemd has booted with the tree `installed` in /.

        Raises GuestError if the guest panics, stops early or outlasts `timeout` host seconds.
        """
        pieces = fetch(arm64.RECIPE)
        initramfs = rootfs.skeleton(pieces, script)
        initramfs.add_files({"/init": Path(__file__).with_name("systemd_init.sh")})

        with tempfile.TemporaryDirectory(prefix="hotline-systemd-") as folder:
            root, image = Path(folder, "root"), Path(folder, "root.ext4")
            call("cp", "-a", self._base, root)
            call("cp", "-a", f"{installed}/.", root)
            programs = [path for path in installed.rglob("*") if path.is_file()]
            for name, library in cross.runtime_files(pieces.sysroot, programs).items():
                if not (root / name[1:]).is_symlink():
                    shutil.copy(library, root / name[1:])
            _configure(root)
            call("mke2fs", "-q", "-t", "ext4", "-E", "root_owner=0:0", "-d", root, image, "1G")

            command = [arm64.QEMU, "-machine", "virt", "-cpu", "cortex-a57"]
            command += ["-accel", "tcg,thread=single", "-icount", "shift=1,sleep=off"]
            command += ["-drive", f"file={image},format=raw,if=none,id=root,cache=unsafe"]
            command += ["-device", "virtio-blk-device,drive=root"]
            arguments = "console=ttyAMA0 systemd.unit=guest.service systemd.show_status=0"
            machine = Machine(command, "virtio-blk-device", pieces.kernel, arguments, 1, 1024)
            return boot(machine, initramfs, timeout)


def _unpack_systemd(root: Path) -> None:
    root.chmod(0o755)
    for name in ("bin", "sbin", "lib"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    try:
        with tempfile.TemporaryDirectory(prefix="hotline-apt-") as state:
            apt = Apt("arm64", Path(state))
            apt.unpack(apt.closure(PACKAGES), root)
    except GuestError as error:
        raise GuestUnavailable(f"cannot get Debian 12's arm64 systemd: {error}") from error
    for folder in UNWANTED:
        shutil.rmtree(root / folder, ignore_errors=True)


def _configure(root: Path) -> None:
    """Does what the packages' own scripts would have, and adds the unit that runs the test."""
    for folder in ("dev", "proc", "sys", "run", "root", "var/lib", "etc/systemd/system", "guest"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for folder in ("scratch", "out", "tmp", "var/tmp"):
        (root / folder).mkdir(exist_ok=True)
        (root / folder).chmod(0o1777)

    (root / "etc/passwd").write_text(rootfs.PASSWD)
    (root / "etc/group").write_text(rootfs.GROUP)
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/systemd/system/guest.service").write_text(UNIT)
    for unit in MASKED:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    shutil.copy(Path(__file__).with_name("systemd_run.sh"), root / "guest")
