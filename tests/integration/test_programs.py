"""`--by program` sums processes by name."""

import pytest

from support.made_up import MadeUpSession

pytestmark = pytest.mark.views


@pytest.fixture(autouse=True)
def session(folder):
    with MadeUpSession("s.hot") as made:
        for pid in range(10, 16):
            made.add(["main", "parse"], 5, process="cc1", pid=pid)
            made.add(["main", f"pass_{pid % 2}"], 5, process="cc1", pid=pid, tid=pid + 100)
        made.add(["main", "link"], 40, process="ld", pid=20)


def test_the_report_sums_processes_by_name(client):
    rows = client.rows("-s", "s.hot", "--by", "program")
    assert [(row["program"], row["processes"], row["self_pct"]) for row in rows] == [
        ("cc1", 6, 60),
        ("ld", 1, 40),
    ]

    rows = client.rows("-s", "s.hot", "--by", "program,function")
    assert {(row["program"], row["function"]): row["total_pct"] for row in rows}.items() >= {
        ("cc1", "main"): 60,
        ("cc1", "parse"): 30,
        ("ld", "main"): 40,
    }.items()
    assert client.rows("-s", "s.hot", "--by", "program", "--process", "none") == []


def test_top_sums_them_too(terminal):
    terminal.start("-s", "s.hot", "--by", "program")
    terminal.expect(r"^> +60.0% .* 6 +cc1")
    terminal.press("Enter")
    terminal.press("Enter")
    terminal.expect(r"programs › cc1 › program[\s\S]*^> +30.0% .* parse")
    terminal.press("Left")
    terminal.press("Left")
    terminal.press("p")
    terminal.expect(r"^> +40.0% .* 20 +ld")
