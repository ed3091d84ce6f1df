"""Installed by meson, or from a Debian package that is built from a clone, hotline does its job."""

import json
import os
import re
import subprocess

import pytest

from support.memory import MB, assert_near, totals_of
from support.programs import ROOT, WORKLOADS, compile_program
from support.sampled import assert_above
from support.service import ALICE, as_user

pytestmark = [pytest.mark.packaging, pytest.mark.root, pytest.mark.slow, pytest.mark.once]

FILES = [
    "bin/hotline",
    "sbin/hotlined",
    "libexec/hotline/hotline-worker",
    "libexec/hotline/hotline-agent.so",
    "libexec/hotline/hotline-patcher.so",
    "lib/sysusers.d/hotline.conf",
    "lib/tmpfiles.d/hotline.conf",
    "share/bash-completion/completions/hotline",
]

# First root with no set-up, and then an ordinary user of the daemon.
JOB = f"""
hotline record -- ./ray 1500 >/dev/null
hotlined &
trap "kill $!; wait" EXIT
until [ -S $HOTLINE_SOCKET ]; do kill -0 $!; sleep 0.05; done
{" ".join(as_user(ALICE))} sh -ec '
    hotline record -- ./ray 1500 >/dev/null
    hotline report --no-inline --format json
    hotline record --memory --heap -- ./sites 50
    hotline report --measure heap-peak --format json
    hotline report --measure resident-peak --format json'
"""


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def check_main_job(folder, tree):
    """`tree` is laid over /usr in a mount namespace, where the checkout is hidden."""
    compile_program(WORKLOADS / "ray/ray.c")
    compile_program("memory/sites.c")
    mounts = f"mount -t overlay -o lowerdir={tree}/usr:/usr usr /usr; mount -t tmpfs none {ROOT}"
    env = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}
    env |= {"HOTLINE_DIR": folder / "store", "HOTLINE_SOCKET": folder / "socket"}

    output = call("unshare", "-m", "sh", "-ec", mounts + JOB, env=env, timeout=600)
    report, *of_memory = map(json.loads, re.split(r"(?m)^(?=\{)", output)[1:])
    assert report["session"]["id"] == 2
    assert report["rows"][0]["function"] == "nearest"
    assert_above(report["session"]["complete_pct"], 95)
    for memory in of_memory:
        assert_near(totals_of(memory["rows"])["spike"], 50 * MB)


def test_meson_installs_what_works_outside_the_checkout(build, folder):
    call("meson", "install", "-C", build, "--no-rebuild", "--destdir", folder / "tree")

    more = ["lib/systemd/system/hotlined.socket", "share/zsh/site-functions/_hotline"]
    more += ["share/man/man1/hotline.1", "share/man/man5/hotlined.conf.5"]
    assert [name for name in FILES + more if not (folder / "tree/usr/local" / name).exists()] == []
    unit = (folder / "tree/usr/local/lib/systemd/system/hotlined.service").read_text()
    assert "ExecStart=/usr/local/sbin/hotlined\n" in unit
    unit = (folder / "tree/usr/local/lib/systemd/system/hotline-push.service").read_text()
    assert "ExecStart=/usr/local/bin/hotline push " in unit
    assert "EnvironmentFile=/etc/hotline/push.conf\n" in unit
    check_main_job(folder, folder / "tree")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_package_of_a_clone_passes_lintian_and_works(folder):
    call("git", "-c", "safe.directory=*", "clone", "-q", f"file://{ROOT}", "hotline")
    env = {"PATH": "/usr/sbin:/usr/bin", "HOME": folder, "DEB_BUILD_OPTIONS": "noautodbgsym"}
    call("dpkg-buildpackage", "--no-sign", cwd="hotline", env=env)
    call("lintian", "--allow-root", "--fail-on", "error,warning", *folder.glob("*.changes"))

    (package,) = folder.glob("hotline_*.deb")
    call("dpkg-deb", "--raw-extract", package, "tree")
    more = ["../lib/systemd/system/hotlined.service", "../lib/systemd/system/hotlined.socket"]
    more += ["share/zsh/vendor-completions/_hotline", "share/man/man8/hotlined.8.gz"]
    assert [name for name in FILES + more if not os.path.exists(f"tree/usr/{name}")] == []
    settings = (folder / "tree/DEBIAN/conffiles").read_text().split()
    assert settings == ["/etc/hotline/hotlined.conf", "/etc/hotline/push.conf"]
    assert "libcurl4" in call("dpkg-deb", "--field", package, "Recommends")
    assert "libcurl" not in call("dpkg-deb", "--field", package, "Depends")
    script = (folder / "tree/DEBIAN/postinst").read_text()
    assert script.index("systemd-sysusers") < script.index("enable 'hotlined.socket'")
    assert "debian-installed 'hotline-push.service'" in script, "it is enabled only if it was"

    version = call(folder / "tree/usr/bin/hotline", "--version").split()[1]
    assert call("dpkg-deb", "--field", package, "Version").strip() == version
    check_main_job(folder, folder / "tree")
