"""Runs shell scripts in throw-away QEMU guests, on Debian 12's Linux 6.1 or 6.12.

    guest = Arm64Guest()
    guest.compile([Path("spin.c")], Path("spin"), ["-O2"])
    result = guest.run("./spin >/out/count", {"spin": Path("spin")})
    assert result.status == 0, result.output
    count = int(result.files["count"])

The first guest of each kind fetches its pieces into $HOTLINE_TEST_CACHE, which defaults to
~/.cache/hotline-tests. packages.txt lists what the host needs.
"""

from .amd64 import Amd64Guest
from .arm64 import Arm64Guest
from .errors import GuestError, GuestUnavailable
from .result import Result

__all__ = ["Amd64Guest", "Arm64Guest", "GuestError", "GuestUnavailable", "Result"]
