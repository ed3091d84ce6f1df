"""A session of each released format opens whole. These files must never be made again."""

import lzma
from pathlib import Path

from pytest import approx

from support.programs import ROOT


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
