"""The main job, on a ray tracer whose hot code is all inlined."""

import pytest

from support.programs import WORKLOADS, compile_program
from support.sampled import assert_above, assert_sampled

pytestmark = pytest.mark.recording


@pytest.mark.once
def test_inlined_functions_and_their_lines_come_out_on_top(hotline):
    hotline.run("record", compile_program(WORKLOADS / "ray/ray.c"), 3000)

    top = hotline.rows()[:2]
    assert_sampled({row["function"] for row in top} == {"vdot", "hit_ball"}, top)
    assert all(row["inlined"] for row in top)

    # On a core that is shared with another thread, a line of hit_ball can draw level with it.
    hottest = hotline.rows("--by", "line")[:2]
    lines = {(row["file"], row["line"]): row["self_pct"] for row in hottest}
    assert_above(lines.get((str(WORKLOADS / "ray/vec.h"), 11), 0), 0.6 * max(lines.values()))
    assert hotline.rows("--no-inline")[0]["function"] == "nearest"
