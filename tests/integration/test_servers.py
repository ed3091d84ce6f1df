"""Debian's nginx and PostgreSQL under load, attached to by their masters with --children."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.programs import wait_for
from support.sampled import assert_within
from support.service import children, read_proc

pytestmark = [pytest.mark.recording, pytest.mark.slow, pytest.mark.once]

NOBODY = 65534

# Compression makes a request cost far more than the switches of context around it, which the
# kernel's two clocks divide differently.
NGINX_SETTINGS = """
    daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
    events {{}}
    http {{
        access_log off; gzip on; gzip_comp_level 6; gzip_types *;
        client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
        uwsgi_temp_path .; scgi_temp_path .;
        server {{ listen 127.0.0.1:{port} reuseport; root .; }}
    }}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def family_cpu_s(pid):
    """The kernel's account of a master, the children that it has waited for, and the others."""
    waited_ticks = sum(map(int, read_proc(pid, "stat").rpartition(") ")[2].split()[13:15]))
    running_ns = sum(int(read_proc(each, "schedstat").split()[0]) for each in (pid, *children(pid)))
    return waited_ticks / os.sysconf("SC_CLK_TCK") + running_ns / 1e9


def use_cpu_s(master, seconds):
    """Returns once the master's present children have used this much more."""

    def used_s():
        stats = (read_proc(pid, "schedstat") or "0" for pid in children(master.pid))
        return sum(int(stat.split()[0]) for stat in stats) / 1e9

    goal = used_s() + seconds
    wait_for(lambda: used_s() > goal)


@contextmanager
def server(processes, *command, stop_signal, **options):
    """Only a master that is asked to stop takes its workers with it."""
    master = processes.start(*command, stderr=subprocess.DEVNULL, **options)
    try:
        yield master
    finally:
        master.send_signal(stop_signal)
        master.wait(60)


def titles(hotline):
    return {(row["pid"], row["arguments"]) for row in hotline.rows("--by", "process")}


def assert_accounts_for(hotline, true_s):
    session, stolen_s = hotline.session(), hotline.stolen_s()
    assert session["lost"] == 0
    for seconds in session["cpu_s"], session["samples"] / session["frequency"]:
        assert_within(seconds, true_s + stolen_s / 2, true_s * 0.05 + stolen_s / 2)


def test_nginx_through_a_reload(hotline, processes, folder):
    port = free_port()
    Path("nginx.conf").write_text(NGINX_SETTINGS.format(port=port))
    Path("page").write_text(" ".join(str(n**3) for n in range(10000)))
    nginx = shutil.which("nginx", path="/usr/sbin")
    command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]

    with server(processes, *command, stop_signal=signal.SIGTERM) as master:
        wait_for(lambda: len(children(master.pid)) == 2)
        old = set(children(master.pid))
        hotline.run("start", "-p", master.pid, "--children")
        before_s = family_cpu_s(master.pid)

        wrk = ["wrk", "-t1", "-c32", "-d600", "-H", "Accept-Encoding: gzip"]
        load = processes.start(*wrk, f"http://127.0.0.1:{port}/page", stdout=subprocess.DEVNULL)
        use_cpu_s(master, 1)
        master.send_signal(signal.SIGHUP)
        wait_for(lambda: not old & set(children(master.pid)))
        new = set(children(master.pid))
        use_cpu_s(master, 1)
        load.kill()
        load.wait()

        hotline.run("pause")
        true_s = family_cpu_s(master.pid) - before_s
        hotline.run("stop")

    assert len(old | new) == 4
    assert {(pid, "nginx: worker process") for pid in old | new} <= titles(hotline)
    assert_accounts_for(hotline, true_s)


def test_postgresql_under_pgbench(hotline, processes, folder):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: path.parent.name)
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    os.mkdir("data")
    os.chown("data", NOBODY, NOBODY)
    initdb = [programs / "initdb", "--no-sync", "--no-locale", "-U", "me", "data"]
    subprocess.run(initdb, check=True, capture_output=True, **user)

    postgres = [programs / "postgres", "-D", "data", "-h", "", "-k", folder / "data", "-F"]
    place = ["-h", str(folder / "data"), "-U", "me"]
    Path("work.sql").write_text("SELECT sum(n * 1.5) FROM generate_series(1, 20000) AS n;")
    pgbench = [programs / "pgbench", *place, "-n", "-f", "work.sql", "-c", 2, "-T", 600, "postgres"]

    def backends():
        return {pid for pid in children(master.pid) if "[local]" in read_proc(pid, "cmdline")}

    with server(processes, *postgres, stop_signal=signal.SIGQUIT, **user) as master:
        wait_for(lambda: subprocess.run([programs / "pg_isready", "-q", *place]).returncode == 0)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        loads = [processes.start(*pgbench, **quiet)]
        use_cpu_s(master, 0.1)

        hotline.run("start", "-p", master.pid, "--children", "--paused")
        loads[0].send_signal(signal.SIGSTOP)
        hotline.run("resume")
        before_s = family_cpu_s(master.pid)
        loads[0].send_signal(signal.SIGCONT)

        loads.append(processes.start(*pgbench, **quiet))
        use_cpu_s(master, 2)
        workers = backends()
        for load in loads:
            load.kill()
        wait_for(lambda: not workers & set(children(master.pid)))

        true_s = family_cpu_s(master.pid) - before_s
        hotline.run("stop")

    assert len(workers) == 4
    assert {(pid, "postgres: me postgres [local] SELECT") for pid in workers} <= titles(hotline)
    assert_accounts_for(hotline, true_s)
