"""Writes a session as large as a long recording of a large program would be."""

import random
from itertools import accumulate
from pathlib import Path

from support.made_up import PERIOD, Frame, MadeUpSession

FUNCTIONS = 5000
MODULES = 20
LINES = 8  # that are sampled or make calls, in each function
DEEPEST = 60
THREADS = 16


def add_code(session: MadeUpSession) -> list[int]:
    """Returns the frames of all functions, LINES of each. One in eight is in inlined code."""
    frames = []
    for number in range(FUNCTIONS):
        module, file = f"libpart{number % MODULES}.so", f"/source/part{number % 500}.cc"
        name, first = f"part{number % MODULES}::Stage{number // 7}::step_{number}", number // 25
        for line in range(first + 1, first + LINES):
            frames.append(session.frame((Frame(name, module, file, line),)))
        helper = Frame(f"helper_{number % 97}", module, "/source/helpers.h", number % 97 + 1, True)
        frames.append(session.frame((Frame(name, module, file, first + LINES), helper)))
        if number < 500:
            session.source([f"total += part[{line}];" for line in range(220)], file, module)
    return frames


def add_stacks(session: MadeUpSession, count: int, chance: random.Random) -> list[int]:
    """Returns the leaves. Each stack leaves an earlier one near its end, so they grow deep."""
    frames = add_code(session)
    callees = [[chance.randrange(1, FUNCTIONS) for _ in range(2 * LINES)] for _ in range(FUNCTIONS)]
    parents, sites, depths = [0, 0], [0, 0], [0, 1]
    known: dict[tuple[int, int], int] = {}
    leaves = {1: None}
    order = [1]

    while len(order) < count:
        node = chance.choice(order)
        for _ in range(chance.randrange(4) + (20 if depths[node] > DEEPEST else 0)):
            node = parents[node] or node
        for _ in range(chance.randint(1, 6)):
            function, line = divmod(sites[node], LINES)
            callee = callees[function][2 * line + chance.randrange(2)]
            key = (node, callee * LINES + chance.randrange(LINES))
            if key not in known:
                known[key] = len(parents)
                parents.append(node)
                sites.append(key[1])
                depths.append(depths[node] + 1)
            node = known[key]
        if node not in leaves:
            leaves[node] = None
            order.append(node)

    rows = ((parents[node] or None, frames[sites[node]]) for node in range(1, len(parents)))
    session.db.executemany("INSERT INTO nodes (parent_id, frame_id) VALUES (?, ?)", rows)
    return order


def write(path: Path, samples: int, stacks: int) -> None:
    """Each sample has a row of its own, and each stack has at least one. It is seeded."""
    chance = random.Random(1)
    duration_ns = samples * PERIOD // 2
    with MadeUpSession(path, duration_ns=duration_ns, cpu_time_ns=samples * PERIOD) as session:
        leaves = add_stacks(session, stacks, chance)
        threads = [session.thread(thread=f"worker {n}", tid=100 + n) for n in range(THREADS)]
        heat = list(accumulate(1 / (rank + 10) for rank in range(stacks)))
        nodes = leaves + chance.choices(leaves, cum_weights=heat, k=samples - stacks)
        chance.shuffle(nodes)
        rows = (
            (number * PERIOD // 2 // 10**8 * 10**8, threads[node % THREADS], number % 2, node)
            for number, node in enumerate(nodes)
        )
        session.db.executemany(f"INSERT INTO samples VALUES (?, ?, ?, 1, ?, 1, {PERIOD})", rows)
