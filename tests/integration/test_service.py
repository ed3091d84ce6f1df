"""The installed service under a real systemd, with real counters and Debian's settings."""

import json
import re
import shutil
import subprocess

import pytest

from guest.systemd import SystemdGuest
from support.exports import pprof_top
from support.programs import PROGRAMS
from support.sampled import assert_above, assert_sampled, assert_seconds, assert_within

pytestmark = pytest.mark.service


class Steps:
    def __init__(self, files):
        self.pushed = {name: data for name, data in files.items() if name.startswith("pushed-")}
        self.files = {name: files[name].decode() for name in files.keys() - self.pushed.keys()}

    def output(self, name):
        assert self.files[f"{name}.status"] == "0\n", self.files[f"{name}.errors"]
        return self.files[name].strip()

    def json(self, name):
        return json.loads(self.output(name))

    def refusal(self, name):
        assert self.files[f"{name}.status"] == "1\n"
        return self.files[f"{name}.errors"]


@pytest.fixture(scope="module")
def steps(arm64_guest, tmp_path_factory):
    tree, guest = tmp_path_factory.mktemp("installed"), SystemdGuest()
    tree.chmod(0o755)
    install = ["meson", "install", "-C", arm64_guest.build, "--no-rebuild", "--destdir", tree]
    subprocess.run(install, check=True, capture_output=True)

    # What `systemctl enable` would do.
    wanted = tree / "etc/systemd/system/sockets.target.wants"
    wanted.mkdir(parents=True)
    (wanted / "hotlined.socket").symlink_to("/usr/local/lib/systemd/system/hotlined.socket")

    (tree / "opt").mkdir()
    source = shutil.copy(PROGRAMS / "service/busy.c", tree / "opt")
    flags = ["-g", "-O2", f"-fdebug-prefix-map={tree}/opt=/home/alice"]
    guest.compile([source], tree / "opt/busy", flags)

    guest.add_library("libcurl.so.4", tree)

    script = (PROGRAMS / "service/under_systemd.sh").read_text()
    script += (PROGRAMS / "service/push_under_systemd.sh").read_text()
    script += (PROGRAMS / "service/restart_under_systemd.sh").read_text()
    result = guest.boot(f"PATH=/usr/local/sbin:$PATH\n{script}", tree)
    assert result.status == 0, result.output
    return Steps(result.files)


def test_an_ordinary_user_gets_counters_and_whole_stacks_through_the_socket(steps):
    assert (steps.output("paranoid"), steps.output("before")) == ("3", "inactive")
    steps.output("record")

    # QEMU's PMU drops an interrupt in one of some 30 such recordings, which takes a second try.
    report = steps.json("report")
    assert_sampled(report["session"]["lost"] == 0, report["session"]["notes"])
    assert report["session"]["events"] == ["cycles", "instructions"]
    assert_above(report["session"]["complete_pct"], 95)
    hottest = report["rows"][0]
    assert hottest["function"] == "open_work"
    assert_within(hottest["cycles"], 500e6, 50e6)

    # The emulated PMU delivers some of the instruction samples late, in the kernel.
    instructions = sum(row["instructions"] for row in report["rows"])
    assert_within(hottest["cycles"] / instructions, 2, 0.2)


def test_the_hardening_leaves_source_and_kernel_names_within_reach(steps):
    assert "the hot line" in steps.output("annotate")
    assert "read_zero" in [row["function"] for row in steps.json("kernel")["rows"]]
    assert "hotline can record here" in steps.output("doctor")

    assert steps.output("verify") + steps.files["verify.errors"] == ""
    assert float(re.search(r"exposure level.*: ([\d.]+)", steps.output("exposure"))[1]) < 4.5


def test_roots_recorder_may_raise_its_priority(steps):
    steps.output("urgent")
    assert "priority" not in steps.files["urgent.errors"]


def test_what_is_someone_elses_is_refused(steps):
    assert "you may not record process" in steps.refusal("process")
    assert "only root and the group hotline" in steps.refusal("machine")
    assert "there is no session '1'" in steps.refusal("id")
    assert "Permission denied" in steps.refusal("path")


def test_the_group_records_the_machine_and_units(steps):
    assert steps.json("member")["rows"][0]["function"] == "open_work"
    steps.output("unit")


def test_a_unit_is_followed_through_a_restart(steps):
    steps.output("restart-record")
    report = steps.json("restart")

    notes = "\n".join(report["session"]["notes"])
    assert "worker.service was removed at" in notes and "worker.service was made again" in notes
    assert len({row["pid"] for row in report["rows"]}) == 2
    for row in report["rows"]:
        assert_seconds(row["self_s"], 0.3)


def test_systemd_hears_of_the_daemons_state(steps):
    assert steps.output("status") == "Recording 1 session"
    assert int(steps.output("watchdog")) > 0
    assert "another hotlined is serving" in steps.refusal("by-hand")


def test_sessions_outlive_a_crash_and_a_stop_of_the_service(steps):
    assert steps.json("live")["session"]["state"] == "recording"
    crashed = steps.json("crashed")
    assert crashed["session"]["state"] == "interrupted"
    assert crashed["rows"][0]["function"] == "open_work"

    assert steps.output("result") == "success"
    assert {row["name"]: row["state"] for row in steps.json("list")["rows"]}[
        "stopped"
    ] == "complete"


def test_a_reload_applies_limits_and_retention_or_fails_with_the_line(steps):
    steps.refusal("bad-reload")
    assert "hotlined.conf:2: frequency takes a rate" in steps.output("journal")
    steps.output("reload")
    assert "which is 500 Hz" in steps.refusal("limited")

    # Her second session was made to look old.
    first, *others = steps.json("list")["rows"]
    assert (first["id"], [row["name"] for row in others]) == (1, ["crashed", "stopped"])


def test_the_journal_says_who_recorded_what(steps):
    entries = [json.loads(line) for line in steps.output("journal").splitlines()]
    fields = ("EVENT", "UID", "SESSION", "MODE", "TARGETS")
    told = [tuple(entry.get(f"HOTLINE_{name}") for name in fields) for entry in entries]

    target = steps.files["target"].strip()
    assert ("start", "1000", steps.output("start"), "attach", target) in told
    assert ("finish", "1001", "3", "system", "all") in told
    assert ("start", "1001", "4", "cgroup", "/sys/fs/cgroup/system.slice/guest.service") in told
    assert ("refuse", "1001", None, None, None) in told


def test_the_pushers_unit_sends_the_configured_series_with_no_privilege(steps, folder):
    assert "hotline: sent " in steps.output("push-journal")
    assert set(steps.files["requests"].splitlines()) == {"/ingest team-a me", "/ingest team-b me"}
    for name, data in steps.pushed.items():
        (folder / name).write_bytes(data)
    first, *others = steps.pushed
    assert pprof_top(first, "-tagfocus=unit=guest.service", *others)[1]["open_work"] > 0

    assert (steps.output("push-user"), steps.output("push-result")) == ("hotline-push", "success")
    assert "\nsent " in steps.output("push-cursor")
    assert steps.output("push-verify") + steps.files["push-verify.errors"] == ""
    assert float(re.search(r"exposure level.*: ([\d.]+)", steps.output("push-exposure"))[1]) < 2
