"""Generated code is named from /tmp/perf-PID.map."""

import os
from pathlib import Path
from subprocess import PIPE

import pytest

from support.names import tool
from support.programs import PROGRAMS, compile_program, wait_for
from support.sampled import assert_above

pytestmark = pytest.mark.names

# The working folder is its /tmp, and the program's PID is 1 in its own eyes only.
CONTAINER = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c"]
CONTAINER += ['mount --no-canonicalize --bind . /tmp && cd /tmp && exec "$@"', "sh"]
MAP = Path("perf-1.map")


class Generator:
    """names/jit.c, which has generated its code and is being recorded."""

    def __init__(self, hotline, processes, *arguments):
        compile_program("names/jit.c")
        self.hotline = hotline
        self.recorder = hotline.start(
            processes, "--", *CONTAINER, "./jit", *arguments, stdin=PIPE, stdout=PIPE
        )
        self.address = int(self.recorder.stdout.readline(), 16)

    def finish(self):
        """Returns the name that the code was given."""
        self.recorder.stdin.close()
        assert self.recorder.wait(120) == 0
        top = self.hotline.rows()[0]
        assert top["module"] == "[jit]"
        return top["function"]


@pytest.fixture
def generator(hotline, processes):
    return Generator(hotline, processes)


@pytest.mark.parametrize(
    "text",
    [
        "{at:x} 10 count down\n",
        "{at:#018x} 0x0000000000000010 count down",
        "\ufeff{at:X}\t10\tcount down \r\n",
        "{at:x} 1000 earlier\nnonsense\n\n{at:x} 10 count down\n{at:x} 0 empty\n{next:x} 10 next\n",
    ],
    ids=["plain", "0x", "windows", "later-wins"],
)
def test_a_map_names_the_code(generator, text):
    MAP.write_text(text.format(at=generator.address, next=generator.address + 16))
    assert generator.finish() == "count down"


def test_without_a_map_the_report_says_how_to_get_one(generator, hotline):
    assert generator.finish() == "[unknown]"
    assert any("perf-PID.map" in note for note in hotline.session()["notes"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda: os.utime(MAP, (1e9, 1e9)),
        lambda: os.chown(MAP, 12345, 12345),
        lambda: (MAP.unlink(), os.mkfifo(MAP)),
    ],
    ids=["older-than-the-process", "of-another-user", "fifo"],
)
def test_a_map_that_is_not_the_programs_own_is_not_read(generator, spoil):
    MAP.write_text(f"{generator.address:x} 10 impostor\n")
    spoil()
    assert generator.finish() == "[unknown]"


def test_a_map_that_is_written_anew_is_read_anew(hotline, processes):
    compile_program("names/jit.c")
    recorder = hotline.start(processes, "--", *CONTAINER, "./jit", stdin=PIPE, stdout=PIPE)
    address = int(recorder.stdout.readline(), 16)
    MAP.write_text(f"{address:x} 10 earlier\n")
    print(file=recorder.stdin, flush=True)
    wait_for(lambda: hotline.shares()["earlier"] > 50)

    MAP.unlink()
    MAP.write_text(f"{address:x} 10 later\n")
    recorder.stdin.close()
    assert recorder.wait(120) == 0
    assert_above(hotline.shares()["later"], 50)


@pytest.mark.once
def test_node_names_its_functions(hotline):
    Path("app.js").write_text(
        "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }\n"
        "while (process.cpuUsage().user < 1e6) fibonacci(30);\n"
    )
    hotline.run("record", "--", *CONTAINER, "/usr/bin/node", "--perf-basic-prof", "app.js")

    top = hotline.rows()[0]
    assert "fibonacci" in top["function"] and top["module"] == "[jit]"
    assert any("node::Start" in stack for stack in hotline.stacks("--focus", "fibonacci"))
    assert_above(top["self_pct"], 50)


@pytest.mark.once
def test_a_jvm_names_its_methods_as_it_exits(hotline):
    tool("javac", "-d", ".", PROGRAMS / "names/Collatz.java")
    flags = [
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit",
        "-XX:+PreserveFramePointer",
    ]
    hotline.run("record", "--", *CONTAINER, "java", *flags, "Collatz")

    assert any("JavaMain" in stack for stack in hotline.stacks("--focus", "Collatz"))
    assert_above(sum(share for name, share in hotline.shares().items() if "Collatz." in name), 50)


def test_a_forked_child_has_the_names_of_the_code_that_it_inherited(hotline, processes):
    generator = Generator(hotline, processes, "fork")
    MAP.write_text(f"{generator.address:x} 10 inherited\n")

    assert generator.finish() == "inherited"
