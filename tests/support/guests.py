"""QEMU guests with hotline on their PATH."""

import fcntl

from guest import Amd64Guest, Arm64Guest

from .programs import ROOT

NAMES = ("hotline", "hotlined", "hotline-worker", "hotline-agent.so", "hotline-patcher.so")


class GuestWithHotline:
    def __init__(self, guest, build):
        self.guest = guest
        self.build = build

    def run(self, script, files=None, timeout=900, **options):
        """As the guest's own run(), and the script must succeed."""
        programs = {f"/opt/hotline/{name}": self.build / name for name in NAMES}
        script = f"export PATH=/opt/hotline:$PATH\n{script}"
        result = self.guest.run(script, {**programs, **(files or {})}, timeout=timeout, **options)
        assert result.status == 0, result.output
        return result


def amd64(build, linux="6.1"):
    return GuestWithHotline(Amd64Guest(linux), build)


def arm64():
    """Its `guest.compile()` builds the programs to profile."""
    guest = Arm64Guest()
    with open(ROOT / "meson.build") as lock:
        # Tests that run side by side share the folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        guest.build(ROOT, ROOT / "build-arm64")
    return GuestWithHotline(guest, ROOT / "build-arm64")
