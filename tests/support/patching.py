"""The known answers of the programs in tests/programs/patching."""

from .programs import PROGRAMS

PATCHING = PROGRAMS / "patching"

# One library is loaded again, and the other takes its place in between.
PLUGIN_ORDER = ("libone.so", "libtwo.so", "libone.so")


def counts_in(rows):
    return {row["function"]: row["calls"] for row in rows if row["calls"] is not None}


def callers_of_tasks(rounds):
    """Of `counted` in tasks.c."""
    fixed = {"in_short_thread": 1000, "in_vfork": 20, "in_exec": 300, "at_end": 7}
    return {"everywhere": 7 * rounds, **fixed}


def check_first_bytes(names, counts):
    """`names` are those that first_bytes.c printed."""
    assert len(names) >= 10
    expected = {name: None if name.startswith("no_") else 10 for name in names}
    assert {name: counts.get(name) for name in names} == expected
    assert counts["adds_registers"] == 10


def check_plugins(counts):
    assert {name: count for name, count in counts.items() if name[:4] in ("one_", "two_")} == {
        **{"one_start": 2, "one_work": 20, "one_step": 30},
        **{"two_start": 1, "two_work": 10, "two_step": 15},
    }
