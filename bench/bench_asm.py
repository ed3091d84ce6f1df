"""`annotate --asm` on the largest hot function of R, beside objdump on the same bytes."""

import json
import subprocess
from typing import Iterator

from measure import WORKLOADS, Bench, Figure, measure


def run(bench: Bench) -> Iterator[Figure]:
    def ask(*arguments: str) -> bytes:
        return subprocess.check_output([str(bench.hotline), *arguments, "--format", "json"])

    measure(bench.hotline, "record", "--", "Rscript", WORKLOADS / "rboot/bootstrap.R", 1000)
    (code,) = json.loads(
        ask(
            "sql",
            "SELECT path, file_offset, code.size FROM code JOIN binaries ON binaries.id = binary_id"
            " WHERE name = 'libR.so' ORDER BY code.size DESC LIMIT 1",
        )
    )["rows"]

    # In this library, addresses are file offsets.
    start, end = code["file_offset"], code["file_offset"] + code["size"]
    ours = (bench.hotline, "annotate", "--asm", f"libR.so+{start:#x}")
    theirs = ("objdump", "-d", f"--start-address={start}", f"--stop-address={end}", code["path"])

    runs = [(measure(*ours), measure(*theirs)) for _ in range(bench.repeats)]
    remark = f"{code['size']:,} bytes of code"
    yield Figure("annotate --asm, CPU time", [own.cpu_s for own, _ in runs], "s", 1, remark)
    yield Figure("annotate --asm, memory", [own.peak_mb for own, _ in runs], "MB", 300)
    yield Figure("annotate --asm over objdump", [own.cpu_s / peer.cpu_s for own, peer in runs], "x")
