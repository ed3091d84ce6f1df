"""`hotline doctor --verify`. tests/unit/test_verify.c gives each check a wrong result."""

import json
import shutil
import signal

import pytest

from support.programs import PIPES, wait_for
from support.sampled import assert_sampled

pytestmark = pytest.mark.recording

ALWAYS = ["recording", "samples", "shares", "whole stacks", "lines", "system calls"]


def statuses(document):
    return {row["check"]: row["status"] for row in json.loads(document)["rows"]}


def test_this_machine_passes_and_with_a_pmu_its_counters_do(hotline, folder):
    (folder / "temporary").mkdir()
    env = {"TMPDIR": str(folder / "temporary"), "PATH": ""}
    result = hotline.run("doctor", "--verify", "--format", "json", env=env, status=None)
    found = statuses(result.stdout)

    counters = "ok" if found["counters"] == "ok" else "skipped"
    expected = {**dict.fromkeys(ALWAYS, "ok"), "instructions": counters, "CPI": counters}
    assert result.returncode == ("failed" in found.values())
    assert_sampled({check: found[check] for check in expected} == expected, result.stdout)
    assert not list((folder / "temporary").iterdir()) and hotline.json("list")["rows"] == []


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_no_verdict_and_no_file(hotline, processes, folder, number):
    (folder / "temporary").mkdir()
    env = {**hotline.env, "TMPDIR": str(folder / "temporary")}
    doctor = processes.start(*hotline.command("doctor", "--verify"), env=env, **PIPES)
    wait_for(lambda: hotline.json("list")["rows"])

    doctor.send_signal(number)
    assert doctor.communicate()[0] == b"" and doctor.returncode == -number
    assert not list((folder / "temporary").iterdir())


@pytest.mark.once
@pytest.mark.root
def test_a_wrong_recording_exits_with_1_and_names_the_machine(client, folder):
    """This worker answers nothing, so there are neither names nor whole stacks."""
    (folder / "broken").mkdir()
    shutil.copy(client.build / "hotlined", folder / "broken")
    shutil.copy(shutil.which("false"), folder / "broken/hotline-worker")
    client.start_daemon([folder / "broken/hotlined"])

    lines = client.run("doctor", "--verify", status=1).stdout.splitlines()
    version = client.run("--version").stdout.strip()

    assert [line.split()[1] for line in lines if line.startswith("failed")][:3] == [
        "shares",
        "whole",
        "lines",
    ]
    assert any(version in line and "Linux" in line for line in lines)


def test_the_emulated_pmu_passes(arm64_guest):
    # QEMU's PMU drops an interrupt now and then, which hotline notes.
    script = """
        for try in 1 2 3 4 5; do
            hotline doctor --verify --format json >/out/checks && break
            grep -Eq 'stopped interrupting|fewer samples' /out/checks
        done
    """
    document = arm64_guest.run(script, icount_shift=2).files["checks"]
    found = statuses(document)

    assert [found[check] for check in [*ALWAYS, "instructions"]] == ["ok"] * 7, document
    assert found["CPI"] == "skipped", "every emulated instruction takes the same time"
