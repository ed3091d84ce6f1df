"""Script frames in each way of recording, on older kernels, and on arm64."""

import time
from math import ceil
from pathlib import Path

import pytest

from guest import cross
from support.interpreters import SCRIPTS
from support.programs import PIPES, wait_for
from support.sampled import assert_above
from support.service import service_fixture  # noqa: F401
from support.stacks import having, of_process, parse_folded

pytestmark = pytest.mark.interpreters

PYTHON = "/usr/bin/python3"
ENDLESS = "def serve():\n    while True: sum(range(1000))  # {}\nprint(flush=True)\nserve()\n"


def start_serving(processes, *prefix):
    Path("serve.py").write_text(ENDLESS.format("host"))
    target = processes.start(*prefix, PYTHON, "serve.py", **PIPES)
    target.stdout.readline()
    return target


def assert_serves(hotline, *options):
    row = hotline.rows(*options)[0]
    assert (row["function"], row["line"], row["language"]) == ("serve", 2, "python")
    assert_above(row["total_pct"], 90)


def test_attached(hotline, processes):
    hotline.run("record", "-p", start_serving(processes).pid, "-d", 0.3)
    assert_serves(hotline)


@pytest.mark.usefixtures("steady_machine")
def test_the_whole_machine(hotline, processes):
    target = start_serving(processes)
    own = ("--process", target.pid)
    hotline.run("start", "-a", "-F", 199)

    # On a busy machine the interpreter waits its turn among many binaries.
    wait_for(lambda: "serve.py" in hotline.run("report", *own, status=None).stdout)
    since_s = hotline.session()["duration_s"]
    time.sleep(1)
    hotline.run("stop")
    assert_serves(hotline, *own, "--time", f"{ceil(since_s * 10) * 100}ms..")


def test_each_part_of_a_series_has_its_own_names_and_text(service, processes):
    service.start_daemon()
    target = start_serving(processes)
    service.run("start", "-p", target.pid, "--keep", "1h", "--rotate", "1s", "-F", 199)
    wait_for(lambda: len(list(service.store.glob("0/1.series/*.hotline"))) >= 3)
    service.run("stop", 1)

    third = sorted(service.store.glob("0/1.series/*.hotline"))[2]
    for session in (third, 1):
        assert_serves(service, "-s", session)
        assert "# host" in service.run("annotate", "-s", session, "serve.py").stdout


def test_a_container_has_its_own_script(hotline):
    Path("serve.py").write_text(ENDLESS.format("host"))
    Path("inside.py").write_text(ENDLESS.format("inside"))
    inside = f"mount --bind inside.py serve.py; ulimit -t 1; {PYTHON} -S serve.py; true"
    hotline.run("record", "unshare", "--mount", "--pid", "--fork", "sh", "-c", inside)

    assert "# inside" in hotline.run("annotate", "serve").stdout
    assert_serves(hotline, "--process", "python3")


def read_folded(result, name):
    return of_process(parse_folded(result.files[f"{name}.folded"].decode()))


def test_all_three_on_linux_6_1_in_a_cgroup_and_with_threads(amd64_guest):
    script = f"""
        export R_DEFAULT_PACKAGES=NULL ROUNDS=3e5
        mkdir /sys/fs/cgroup/jobs
        hotline start --cgroup /jobs --threads -F 199
        sh -ec 'echo $$ >/sys/fs/cgroup/jobs/cgroup.procs
            {PYTHON} -S shapes.py 0.2
            Rscript shapes.R
            octave-cli -qf --no-init-path shapes.m'
        hotline stop
        hotline export --frames script -o /out/stacks.folded
    """
    files = {f"shapes.{end}": SCRIPTS / f"shapes.{end}" for end in ("py", "R", "m")}
    stacks = read_folded(amd64_guest.run(script, {**files, "/etc/R": "/etc/R"}), "stacks")

    assert having(stacks, r"\bwork;Grid\.refine;burn$")
    assert having(stacks, r"\bwork;describe;describe\.grid;burn$")
    assert having(stacks, r"\bwork;arrayfun;@<anonymous>;element;burn")


def test_python_and_r_on_arm64(arm64_guest, folder):
    root = arm64_guest.guest.interpreters()
    r_home, python = root / "usr/lib/R", root / "usr/bin/python3.11"
    files = {
        "/usr/bin/python3": python,
        "/usr/lib/python3.11": root / "usr/lib/python3.11",
        "/usr/lib/libblas.so.3": root / cross.LIBRARY_FOLDER / "blas/libblas.so.3",
        "/usr/lib/libR.so": r_home / "lib/libR.so",
        **{
            f"/usr/lib/R/{name}": r_home / name
            for name in ("bin/exec/R", "library/base", "library/compiler")
        },
        "shapes.R": SCRIPTS / "shapes.R",
        "job.py": folder / "job.py",
    }
    files |= cross.runtime_files(root, [python, r_home / "bin/exec/R", r_home / "lib/libR.so"])
    script = """
        export R_HOME=/usr/lib/R R_DEFAULT_PACKAGES=NULL ROUNDS=1e5
        hotline record -e cpu-clock python3 -S job.py
        hotline export --frames script -o /out/python.folded
        hotline record -e cpu-clock $R_HOME/bin/exec/R --vanilla --no-echo --file=shapes.R
        hotline export --frames script -o /out/r.folded
    """
    files["job.py"].write_text(
        "import _thread\n"
        "def burn(): sum(range(10**6))\n"
        "def other(): burn(); done.release()\n"
        "burn(); done = _thread.allocate_lock(); done.acquire()\n"
        "_thread.start_new_thread(other, ()); done.acquire()\n"
    )
    result = arm64_guest.run(script, files)
    python_stacks, r_stacks = read_folded(result, "python"), read_folded(result, "r")

    assert having(python_stacks, "^<module>;burn$") and having(python_stacks, "^other;burn$")
    assert having(r_stacks, r"\bwork;tools\[\[2\]\];burn$")
    assert having(r_stacks, r"\bwork;base::vapply;FUN$")
