"""`hotline explain` tells a cause from what looks like it, and its words and commands fit."""

import shlex

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views

ONE_SECOND = dict(duration_ns=10**9, cpu_time_ns=10**9, bucket_ns=10**9)


def findings(client, *arguments):
    return client.json("explain", "-s", "s.hot", *arguments)["findings"]


def test_filling_memory_has_advice_of_its_own(client):
    with MadeUpSession("s.hot", **ONE_SECOND) as session:
        session.add(["main", Frame("memset", "libc.so.6", None)], 1000)

    (finding,) = findings(client)
    assert finding["text"].startswith("memory is filled")
    assert finding["advice"].startswith("clear only")


def test_musl_at_the_root_of_a_stack_is_not_startup(client):
    def musl(name):
        return Frame(name, "ld-musl-x86_64.so.1", None)

    with MadeUpSession("s.hot", **ONE_SECOND) as session:
        session.add([musl("__clone"), Frame("dgemm_kernel", "libopenblas.so.0", None)], 500)
        session.add([musl("memcpy")], 300, truncated=True)
        session.add([musl("__dls3"), musl("do_relocs")], 200)

    found = [(each["kind"], round(each["pct"])) for each in findings(client)]
    assert found == [("copying", 30), ("startup", 20)]


def test_a_builtin_is_no_part_of_a_loop_in_a_script_without_lines(client):
    script, native = Frame("<top level>", "grow.R", None), Frame("do_sum", "libR.so", None)

    with MadeUpSession("s.hot", **ONE_SECOND) as session:
        session.kinds.update({"grow.R": "r", "base": "r"})
        session.interpreters.add("libR.so")
        session.add([script, Frame("bcEval", "libR.so", None)], 400)
        session.add([script, Frame("sum", "base", None), native], 600)

    assert [(each["kind"], each["pct"]) for each in findings(client)] == [("interpreter", 40)]


@pytest.mark.parametrize(
    "kind, package, name, library",
    [("python", "numpy", "append", "_multiarray_umath.so"), ("r", "base", "c", "libR.so")],
)
def test_growing_an_array_in_a_script_is_copying(client, kind, package, name, library):
    grow = Frame("grow", "job", "/home/a/job", 7)
    with MadeUpSession("s.hot", **ONE_SECOND) as session:
        session.kinds.update({"job": kind, package: kind})
        session.interpreters.add("libR.so")
        session.add([grow, Frame(name, package, None), Frame("join", library, None)], 1000)
        session.db.execute("UPDATE binaries SET path = '/usr/lib/' || name WHERE kind = 'elf'")

    assert [(each["kind"], each["line"]) for each in findings(client)] == [("copying", 7)]


def test_the_command_for_a_scripts_top_level_shows_no_other_modules(client):
    script = Frame("<module>", "job.py", "/home/a/job.py")
    with MadeUpSession("s.hot", **ONE_SECOND) as session:
        session.kinds.update({"job.py": "python", "json": "python"})
        session.add([script], 950)
        session.add([script, Frame("<module>", "json", "/usr/lib/python3.11/json.py")], 50)

    (finding,) = findings(client)
    text = client.run(*shlex.split(finding["command"])[1:]).stdout
    assert "job.py" in text and "json.py" not in text


@pytest.mark.parametrize("is_idle", [True, False])
def test_mine_neither_hides_a_wait_nor_takes_the_time_of_a_library_for_one(client, is_idle):
    with MadeUpSession(
        "s.hot", duration_ns=10**9, cpu_time_ns=(5 if is_idle else 10) * 10**8
    ) as s:
        for tenth in range(10):
            if tenth >= 5:
                s.add(["main"], 100, time=tenth / 10)
            elif not is_idle:
                s.add([Frame("dgemm_kernel", "libopenblas.so.0", None)], 100, time=tenth / 10)

    for options in ([], ["--mine"]):
        assert [each["kind"] for each in findings(client, *options)] == ["waiting"] * is_idle
