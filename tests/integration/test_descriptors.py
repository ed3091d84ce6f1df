"""A low limit on open files is named as the cause, with its remedy."""

import pytest

from support.programs import compile_program

pytestmark = pytest.mark.service


def start_limited(client, limit):
    client.start_daemon(["prlimit", f"--nofile={limit}", client.build / "hotlined"])


@pytest.mark.root
def test_a_limit_that_is_too_low_is_refused_with_the_figure_that_will_do(client):
    start_limited(client, 40)
    refusal = client.run("record", "true", status=1).stderr
    assert "limit of hotlined is 40 open files" in refusal and "ulimit -n" in refusal
    assert "file descriptors" in client.run("doctor", status=1).stdout
    client.close()

    start_limited(client, refusal.split("needs at least ")[1].split()[0])
    client.run("record", compile_program("service/busy.c"), 200)
    assert client.rows("--no-inline")[0]["function"] == "open_work"


@pytest.mark.root
def test_binaries_that_find_no_descriptor_say_so_and_the_session_is_saved(client, folder):
    start_limited(client, 40)
    least = int(client.run("record", "true", status=1).stderr.split("at least ")[1].split()[0])
    client.close()

    program = compile_program("service/busy.c")
    for number in range(least):
        (folder / f"busy{number}").write_bytes(program.read_bytes())
        (folder / f"busy{number}").chmod(0o755)
    chain = [word for number in range(least) for word in ("exec", f"./busy{number}")]
    start_limited(client, least)
    client.run("record", program, *chain, 200)

    session = client.session()
    assert session["state"] == "complete"
    assert "hotlined reached its limit on open files" in "".join(session["notes"])


@pytest.mark.root
def test_more_targets_than_descriptors_are_refused_with_the_cause(client, processes):
    start_limited(client, 40)
    pids = ",".join(str(processes.start("sleep", 600).pid) for _ in range(50))

    refusal = client.run("record", "-p", pids, "-d", "100ms", status=1).stderr
    assert "limit of hotlined is 40 open files" in refusal
