"""A recording that cannot be made gets one line and a remedy, and leaves nothing behind."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import compile_program

pytestmark = [pytest.mark.recording, pytest.mark.root]

RAN = ["--", "touch", "ran"]


def assert_refused(hotline, stderr, words):
    lines = [line for line in stderr.splitlines() if not line.startswith("hotline: recording")]
    assert 1 <= len(lines) <= 2 and lines[0].startswith("hotline: "), stderr
    assert words in stderr
    assert not list(hotline.store.rglob("*.hotline*")) and not Path("ran").exists()


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ([], 2, "say what to record"),
        (["-a", *RAN], 2, "only one kind of target"),
        (["--bogus", *RAN], 2, "--bogus"),
        (["-d"], 2, "needs a value"),
        (["-d", "5x", *RAN], 2, "'5x'"),
        (["-d", "0", *RAN], 2, "above zero"),
        (["-F", "0", *RAN], 2, "--frequency"),
        (["-F", "fast", *RAN], 2, "'fast'"),
        (["-e", "cyclez", *RAN], 2, "unknown event 'cyclez'"),
        (["-C", "3-1", *RAN], 2, "3-1"),
        (["-C", "8000", *RAN], 1, "CPU 8000"),
        (["--unwind", "dwarf", *RAN], 2, "'dwarf'"),
        (["--name", "12", *RAN], 2, "'12'"),
        (["-p", "4194399"], 1, "no process 4194399"),
        (["-p", "no-such-program"], 1, "no process is named"),
        (["-p", ""], 2, "-p needs"),
        (["-u", "no-such-unit"], 1, "no"),
        (["--cgroup", "/tmp"], 1, "cgroup"),
        (["-o", "missing/file", *RAN], 1, "cannot write missing/file"),
        (["-o", ".", *RAN], 1, "cannot write ."),
        (["-o", "-", *RAN], 2, "needs a file"),
        (["no-such-program"], 127, "command not found"),
        (["./missing"], 127, "./missing"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["/tmp"], 126, "/tmp"),
    ],
)
def test_bad_arguments(hotline, arguments, status, words):
    assert_refused(hotline, hotline.run("record", *arguments, status=status).stderr, words)


def test_a_script_without_its_interpreter_spares_the_output_file(hotline):
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    Path("kept").write_text("precious")

    assert_refused(
        hotline, hotline.run("record", "-o", "kept", "./script", status=127).stderr, "interpreter"
    )
    assert Path("kept").read_text() == "precious" and not list(Path().glob(".hotline*"))


def test_a_name_that_is_taken(hotline):
    hotline.run("record", "--name", "before", "true")

    assert "already named" in hotline.run("record", "--name", "before", *RAN, status=1).stderr
    assert len(hotline.json("list")["rows"]) == 1 and not Path("ran").exists()


def test_an_output_that_fails_at_the_end_leaves_the_session_in_the_store(hotline):
    assert "safe in the store" in hotline.run("record", "-o", "/dev/full", "true", status=1).stderr
    assert hotline.session()["state"] == "complete"


def test_stop_says_when_the_file_of_start_could_not_be_written(hotline, processes):
    hotline.run("start", "-p", processes.start("sleep", 600).pid, "-o", "/dev/full")

    assert "cannot write /dev/full" in hotline.run("stop", status=1).stderr
    assert hotline.session()["state"] == "complete"


def test_a_store_that_cannot_be_made(client):
    client.env["HOTLINE_DIR"] = "/proc/store"
    client.start_daemon()
    assert_refused(client, client.run("record", *RAN, status=1).stderr, "HOTLINE_DIR")


def test_a_user_without_privilege_or_a_daemon(client):
    program = shutil.copy(client.build / "hotline", ".")
    result = subprocess.run(
        [program, "record", "true"], env=client.env, user=4321, capture_output=True, text=True
    )

    assert result.returncode == 1
    assert_refused(client, result.stderr, "sudo")


def test_root_without_capabilities(client):
    command = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", client.build / "hotlined"]
    client.start_daemon(command)
    assert_refused(client, client.run("record", *RAN, status=1).stderr, "capabilities")


def test_a_kernel_without_btf(client):
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$0"'
    client.start_daemon(["unshare", "--mount", "sh", "-c", hide, client.build / "hotlined"])
    assert_refused(client, client.run("record", *RAN, status=1).stderr, "CONFIG_DEBUG_INFO_BTF")


def test_a_kernel_without_bpf(client):
    wrapper = compile_program("recording/without_bpf.c", "-lseccomp")
    client.start_daemon([wrapper, client.build / "hotlined"])
    assert_refused(client, client.run("record", *RAN, status=1).stderr, "CONFIG_BPF_SYSCALL")


def test_an_output_that_is_the_program(hotline):
    program = shutil.copy("/bin/true", ".")
    assert_refused(
        hotline, hotline.run("record", "-o", program, program, status=1).stderr, "is a program"
    )
    subprocess.run([program], check=True)
