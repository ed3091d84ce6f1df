"""Writes sessions whose every number is known, with no recording.

    with MadeUpSession(path) as session:
        session.add(["main", Frame("dot", line=11, inlined=True)], 30)
"""

import sqlite3
from typing import NamedTuple, Optional

from .programs import ROOT

APPLICATION_ID = 0x486F744C
PERIOD = 1_000_000


class Frame(NamedTuple):
    function: str
    module: str = "program"
    file: Optional[str] = "/source/program.c"
    line: Optional[int] = 1
    inlined: bool = False  # into the frame before it


class MadeUpSession:
    def __init__(self, path, events=("cpu-clock",), **session):
        self.db = sqlite3.connect(path)
        self.db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2")
        for name in ("tables", "views"):
            self.db.executescript((ROOT / f"schema/{name}.sql").read_text())

        self.ids = {}
        self.kinds = {"[kernel]": "kernel"}  # by module, where it is not "elf"
        self.interpreters = set()
        self.events = {
            name: self.insert("events", name=name, period=PERIOD, samples=0, weight=0, lost=0)
            for name in events
        }
        row = dict(number=1, state="complete", mode="launch", target="program (100)")
        row.update(started_ns=1_700_000_000 * 10**9, duration_ns=10 * 10**9, bucket_ns=10**8)
        row.update(frequency=1000, unwind="auto", stores_source=1, cpus="0-1", host="host")
        row.update(kernel="6.1", architecture="x86_64", version="0")
        self.insert("session", **{**row, **session})

    def insert(self, table, **row):
        """A value of bytes becomes text that need not be UTF-8, except in `deflated`."""
        raw = [isinstance(value, bytes) and key != "deflated" for key, value in row.items()]
        marks = ", ".join("CAST(? AS TEXT)" if is_raw else "?" for is_raw in raw)
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
        return self.db.execute(sql, tuple(row.values())).lastrowid

    def intern(self, table, **row):
        key = (table, *row.values())
        if key not in self.ids:
            self.ids[key] = self.insert(table, **row)
        return self.ids[key]

    def binary(self, module):
        row = dict(kind=self.kinds.get(module, "elf"), name=module, loaded_ns=0, detail="lines")
        return self.intern("binaries", **row, is_interpreter=module in self.interpreters)

    def file(self, module, path):
        return path and self.intern("files", binary_id=self.binary(module), path=path, is_newer=0)

    def frame(self, chain):
        """`chain` is a function, and those that are inlined into it."""
        if chain not in self.ids:
            binary = self.binary(chain[0].module)
            self.ids[chain] = self.insert("frames", binary_id=binary, file_offset=len(self.ids))
            for depth, frame in enumerate(reversed(chain)):
                file = self.file(chain[0].module, frame.file)
                function = dict(binary_id=binary, name=frame.function, is_named=1, file_id=file)
                self.insert(
                    "locations",
                    frame_id=self.ids[chain],
                    depth=depth,
                    is_inlined=depth + 1 < len(chain),
                    function_id=self.intern("functions", **function),
                    file_id=file,
                    line=file and frame.line,
                )
        return self.ids[chain]

    def node(self, stack, truncated=False):
        """`stack` runs from the root, and holds frames or plain names."""
        chains = []
        for frame in (item if isinstance(item, Frame) else Frame(item) for item in stack):
            chains.append((*chains.pop(), frame) if frame.inlined and chains else (frame,))

        node = None
        cut = self.intern("truncations", name="loop", reason="made up") if truncated else None
        for chain in chains:
            row = dict(parent_id=node, frame_id=self.frame(chain))
            node = self.intern("nodes", **row, truncation_id=None if node else cut)
        return node

    def thread(self, process="program", pid=100, thread=None, tid=None, unit=None, container=None):
        owner = self.intern("processes", pid=pid, parent_pid=1, name=process)
        row = dict(process_id=owner, tid=tid or pid, name=thread or process)
        if unit or container:
            group = dict(path=f"/{unit}/{container}", unit=unit, container=container)
            row.update(cgroup_id=self.intern("cgroups", **group))
        return self.intern("threads", **row)

    def measure(self, name, title, unit, combination="flow", noise="sampled"):
        """Declares an event that is not one of perf's."""
        row = dict(title=title, unit=unit, combination=combination, noise=noise)
        measure = self.insert("measures", **row)
        row = dict(name=name, samples=0, weight=0, lost=0, measure_id=measure)
        self.events[name] = self.insert("events", **row)

    def add(
        self, stack, count, *, event=None, weight=None, time=0.0, cpu=0, truncated=False, **thread
    ):
        self.insert(
            "samples",
            time_ns=round(time * 1e9),
            thread_id=self.thread(**thread),
            cpu=cpu,
            event_id=self.events[event] if event else 1,
            node_id=self.node(stack, truncated),
            count=count,
            weight=count * PERIOD if weight is None else weight,
        )

    def source(self, lines, path=Frame("").file, module=Frame("").module):
        for number, text in enumerate(lines, 1):
            self.insert("source_lines", file_id=self.file(module, path), line=number, text=text)

    def __enter__(self):
        return self

    def finish(self):
        self.db.execute(
            "UPDATE events SET (samples, weight) = (SELECT coalesce(sum(count), 0),"
            " coalesce(sum(weight), 0) FROM samples WHERE event_id = events.id)"
        )
        self.db.executescript((ROOT / "schema/sum_up.sql").read_text())

    def __exit__(self, *exception):
        self.finish()
        self.db.commit()
        self.db.close()


def made_up_part(series, start_s, duration_s, **session):
    """A sealed part of the series that is in the folder N.series."""
    series.mkdir(parents=True, exist_ok=True)
    row = dict(number=int(series.stem), mode="system", target="the whole machine", keep_s=86400)
    row.update(started_ns=start_s * 10**9, duration_ns=duration_s * 10**9, bucket_ns=10**9)
    return MadeUpSession(series / f"{start_s}.hotline", **{**row, **session})
