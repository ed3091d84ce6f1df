"""Writes the measures of --heap and --memory into a made-up session, as the recorder would."""

from collections import Counter

from .made_up import MadeUpSession

EVERY = 65536

HEAP = [
    ("allocated", "allocated memory", "bytes", "flow"),
    ("allocations", "allocations", "count", "flow"),
    ("short-lived", "blocks freed within 1 ms", "count", "flow"),
    ("leaked", "memory not freed", "bytes", "level"),
    ("heap-peak", "heap", "bytes", "peak"),
]
PAGES = [
    ("touched", "touched memory", "bytes", "flow"),
    ("resident", "resident memory", "bytes", "level"),
    ("resident-peak", "resident memory", "bytes", "peak"),
]


class MadeUpMemory(MadeUpSession):
    """Calls come in the order of their times. `columns` are set in each of the events."""

    def __init__(self, path, measures=HEAP, every=EVERY, columns=(), **session):
        super().__init__(path, **session)
        self.names = [name for name, *_ in measures]
        self.samples, self.bytes, self.peak = Counter(), Counter(), (0, 0)
        self.add(["main"], 100)

        for name, title, unit, combination in measures:
            self.measure(name, title, unit, combination, "exact" if every == 1 else "sampled")
            self.update(name, period=every if unit == "bytes" else None, **dict(columns))

    def update(self, name, **row):
        columns = ", ".join(f"{key} = ?" for key in row)
        self.db.execute(f"UPDATE events SET {columns} WHERE name = ?", (*row.values(), name))

    def change(self, stack, size, samples, time, **thread):
        key = self.thread(**thread), self.node(stack)
        self.samples[key] += samples
        self.bytes[key] += size
        self.peak = max(self.peak, (self.bytes.total(), self.samples.total()))
        for event in self.names[-2:]:
            row = dict(event=event, weight=self.bytes[key], time=time)
            self.add(stack, self.samples[key], **row, **thread)

    def allocate(self, stack, size, time, samples=1, blocks=None, **thread):
        """By default it is one large block."""
        self.add(stack, samples, event=self.names[0], weight=size, time=time, **thread)
        if "allocations" in self.names:
            row = dict(event="allocations", weight=blocks or samples, time=time)
            self.add(stack, samples, **row, **thread)
        self.change(stack, size, samples, time, **thread)

    def free(self, stack, size, time, samples=1, **thread):
        self.change(stack, -size, -samples, time, **thread)

    def finish(self):
        super().finish()
        self.update(self.names[-2], weight=self.bytes.total(), samples=self.samples.total())
        self.update(self.names[-1], weight=self.peak[0], samples=self.peak[1])
