"""A session of each released format opens whole. These files must never be made again."""

import json
import lzma
import re
import shlex
from pathlib import Path

import pytest
from pytest import approx

from support.programs import ROOT

pytestmark = pytest.mark.sessions

FORMAT_1 = ROOT / "tests/fixtures/format-1"


def unpack_sessions(source, folder):
    for packed in source.rglob("*.hotline.xz"):
        path = folder / packed.relative_to(source).with_suffix("")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(lzma.decompress(packed.read_bytes()))


def files_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def differences(released, today, where):
    """Yields each place where `today` lacks or changes a value. It may have more keys."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from differences(value, today[key], f"{where}.{key}")
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(released, list) and isinstance(today, list):
        if len(released) != len(today):
            yield f"{where} had {len(released)} items, and has {len(today)}"
        for index, pair in enumerate(zip(released, today)):
            yield from differences(*pair, f"{where}[{index}]")
    else:
        # JSON has ten digits, and the order of a sum may change the last.
        expected = approx(released, rel=2e-9) if isinstance(released, float) else released
        if type(today) is not type(released) or today != expected:
            yield f"{where} was {released!r:.200}, and is {today!r:.200}"


def lines_without_version(text):
    return re.sub(r"(?m)^creator: hotline .*$", "creator: hotline", text).split("\n")


def with_true_rounds(released):
    """The released build ran some of the 21 rounds together. Each is rounded to a nanosecond."""
    text = json.dumps(released).replace("in 6 of 7 rounds", "in 21 of 21 rounds")
    text = text.replace("1 did 1.5 times", "1 finished last in 6 of 6 rounds, with 1.5 times")
    text = re.sub(r"0\.06728279\b", "0.067282795", text).replace("0.018193837", "0.018193839")
    return json.loads(text)


def corrected(command, answers):
    """The released build gave samples where page faults were asked for. Each stood for 37."""
    released = answers[command]["output"]
    if command == "report --hide hit_ball -s imported.hotline --format json":
        # With any pattern it dropped vmadd, which is counted and has no samples.
        vmadd = answers["report -s imported.hotline --format json"]["output"]["rows"][-1]
        return {**released, "rows": [*released["rows"], vmadd]}
    if command in (
        "diff probed.hotline imported.hotline --format json",
        "diff imported.hotline probed.hotline --by line --format json",
    ):
        # It also judged this measured total as if it were sampled.
        return {**released, "total": {**released["total"], "significant": True}}
    if command.startswith("export --format folded --event page-faults"):
        return re.sub(r"(?m)\d+$", lambda samples: str(37 * int(samples[0])), released)
    if command.startswith("export --format callgrind --event page-faults"):
        total = "desc: hotline: page-faults: 30.9 k, summed over all threads\n"
        return released.replace(" 0 lost\n", " 0 lost\n" + total)
    if command.startswith("export --format callgrind"):
        # Its trust line did not say that the slowdown is an average.
        return released.replace("x or more, times", "x or more averaged over the run, times")
    return released


@pytest.mark.parametrize("kind", ["plain", "threads", "probed", "imported", "series", "merged"])
def test_readers_give_what_the_released_build_gave_and_change_no_file(client, folder, kind):
    sessions = folder / "sessions"
    sessions.mkdir()
    unpack_sessions(FORMAT_1, sessions)
    before = files_under(sessions)
    answers = json.loads(lzma.decompress((FORMAT_1 / f"{kind}.json.xz").read_bytes()))
    assert answers

    found = []
    for command, answer in answers.items():
        released = with_true_rounds(corrected(command, answers))
        today = client.run(
            *shlex.split(command), status=answer["status"], env={"TZ": "UTC"}, cwd=sessions
        ).stdout
        if isinstance(released, str):
            released, today = lines_without_version(released), lines_without_version(today)
        else:
            today = json.loads(today)
        found += list(differences(released, today, f"hotline {command}: "))[:3]

    assert not found, "\n".join(found)
    assert files_under(sessions) == before


def test_format_1_reads_as_it_did_when_it_was_recorded(client):
    Path("old").write_bytes(lzma.open(ROOT / "tests/fixtures/format-1.hotline.xz").read())

    session = client.session("old")
    assert (session["name"], session["state"], session["samples"]) == ("ray", "complete", 158)
    assert sum(client.stacks("-s", "old").values()) == session["samples"]

    rows = {row["function"]: row for row in client.rows("-s", "old")}
    assert (rows["hit_ball"]["self_samples"], rows["main"]["calls"]) == (44, 1)
    line = client.rows("-s", "old", "--by", "line")[0]
    assert (line["line"], line["source"]) == (23, "for (int i = 0; i < BALLS; i++) {")
    assert "mulsd" in client.run("annotate", "-s", "old", "--asm", "nearest").stdout

    threads = client.json("threads", "-s", "old")
    assert len(threads["threads"]) == 2
    assert threads["critical_path"]["seconds"] == approx(0.421789919)
    assert client.json("sql", "-s", "old", "SELECT function FROM hot_functions")["rows"][0] == {
        "function": "hit_ball"
    }
