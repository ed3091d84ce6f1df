"""Downloads and unpacks Debian packages of any architecture, without installing them."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .errors import GuestError
from .host import call

# The host's hooks are cleared because they act on the host's own state, such as its archives.
CONFIG = """\
Dir::State "{state}";
Dir::State::status "{state}/status";
Dir::Cache "{state}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
APT::Architecture "{architecture}";
#clear APT::Architectures;
APT::Architectures {{ "{architecture}"; }};
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


class Apt:
    """An apt with the host's sources and a private state, in which nothing is installed."""

    def __init__(self, architecture: str, state: Path) -> None:
        """Fetches the package lists into the empty folder `state`, which also gets downloads."""
        self._state = state
        self._config = state / "apt.conf"
        self._config.write_text(CONFIG.format(state=state, architecture=architecture))
        (state / "status").touch()
        (state / "lists/partial").mkdir(parents=True)
        (state / "cache/archives/partial").mkdir(parents=True)
        self._get("update", "--error-on=any")

    def dependencies(self, package: str) -> list[str]:
        """Returns the names that `package` depends on directly."""
        listing = call("apt-cache", "-c", self._config, "depends", package)
        return re.findall(r"^ +Depends: (\S+)$", listing, re.MULTILINE)

    def closure(self, packages: Sequence[str]) -> list[str]:
        """Returns `packages` and all that they need."""
        plan = self._get("install", "--simulate", *packages)
        return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)

    def unpack(self, packages: Sequence[str], root: Path, patterns: Sequence[str] = ()) -> None:
        """Unpacks just `packages` under `root`: every file, or those matching `patterns`."""
        downloads = Path(tempfile.mkdtemp(dir=self._state))
        self._get("download", *packages, cwd=downloads)
        for deb in sorted(downloads.glob("*.deb")):
            _extract(deb, root, patterns)

    def _get(self, *arguments: str, cwd: Path | None = None) -> str:
        return call("apt-get", "-c", self._config, "-qq", *arguments, cwd=cwd)


def _extract(deb: Path, root: Path, patterns: Sequence[str]) -> None:
    # `dpkg-deb --extract` would replace the merged-/usr links with folders.
    extract = ["tar", "-x", "--keep-directory-symlink", "--no-same-owner", "--wildcards", *patterns]
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as dpkg:
        tar = subprocess.run(extract, cwd=root, stdin=dpkg.stdout, capture_output=True, text=True)
    if tar.returncode != 0 or dpkg.returncode != 0:
        raise GuestError(f"cannot unpack {deb.name}:\n{tar.stderr}")
