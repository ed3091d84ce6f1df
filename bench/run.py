"""Runs the benchmarks, and prints each figure's median, spread and target."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from measure import ROOT, Bench, Figure


def show(figure: Figure) -> None:
    spread = f"{min(figure.values):.3g}-{max(figure.values):.3g}" if figure.values[1:] else ""
    verdict = ""
    if figure.target is not None:
        verdict = f"{'meets' if figure.median <= figure.target else 'MISSES'} {figure.target:g}"
    line = f"  {figure.name:58} {figure.median:9.3g} {figure.unit:7} {spread:15} {verdict:13}"
    print(f"{line} {figure.remark}".rstrip(), flush=True)


def main() -> None:
    known = sorted(path.stem.removeprefix("bench_") for path in ROOT.glob("bench/bench_*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(known):
        parser.error(f"there is no benchmark '{name}'")

    build = arguments.build.resolve()
    for name in arguments.names or known:
        module = importlib.import_module(f"bench_{name}")
        print(f"{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="hotline-bench-") as folder:
            os.chdir(folder)
            os.environ.update(HOTLINE_DIR=f"{folder}/store", HOTLINE_SOCKET=f"{folder}/socket")
            for figure in module.run(Bench(build, Path(folder), arguments.repeats)):
                show(figure)
            os.chdir(ROOT)


if __name__ == "__main__":
    main()
