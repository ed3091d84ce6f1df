"""Over random profiles and filters, every view agrees with a plain model of the samples."""

import random
import re
from collections import Counter

import pytest

from support.made_up import Frame, MadeUpSession

pytestmark = pytest.mark.views

NAMES = [f"f{letter}" for letter in "abcdefghijkl"]
PROCESSES = [("one", 100), ("two", 200), ("three", 300)]
TRUNCATED = "[truncated]"


def random_frame(chance, caller):
    number = chance.randrange(len(NAMES))
    module = f"lib{number % 3}.so"
    inlined = caller is not None and caller.module == module and chance.random() < 0.5
    return Frame(NAMES[number], module, f"/src/x{number % 4}.c", chance.randint(1, 3), inlined)


def random_samples(chance):
    stacks = [[]]
    for _ in range(chance.randint(1, 80)):
        stack = list(chance.choice(stacks))
        del stack[chance.randint(0, len(stack)) :]
        for _ in range(chance.randint(1, 4)):
            stack.append(random_frame(chance, stack[-1] if stack else None))
        stacks.append(stack)
        for _ in range(chance.randint(1, 3)):
            process, pid = chance.choice(PROCESSES)
            where = dict(process=process, pid=pid, tid=pid + chance.randrange(2))
            where.update(cpu=chance.randrange(3), time=chance.randrange(10))
            yield stack, chance.randint(1, 50), dict(where, truncated=chance.random() < 0.1)


def random_filters(chance):
    patterns = ["fa|fb", "f[c-h]", "lib1", r"x2\.c", "f[a-j]"]
    choices = {name: patterns for name in ("focus", "ignore", "hide", "show")}
    choices.update(process=["one", "two"], cpu=["0", "2"], time=["2..7"], module=["lib0.so"])
    choices.update({"thread": ["101", "200"], "no-inline": [None]})
    return {name: chance.choice(of) for name, of in choices.items() if chance.random() < 0.15}


def apply(filters, samples):
    """Returns what 100% is, and the samples that are shown with their stacks of names."""

    def matches(option, frame):
        texts = (frame.function, frame.module, frame.file)
        return option in filters and any(re.search(filters[option], text) for text in texts)

    whole, shown = 0, []
    for stack, count, where in samples:
        facts = dict(process=where["process"], cpu=str(where["cpu"]), thread=str(where["tid"]))
        facts.update(module=stack[-1].module, time="2..7" if 2 <= where["time"] < 7 else "")
        if any(filters.get(name, value) != value for name, value in facts.items()):
            continue
        whole += count

        frames = [f for f in stack if not (f.inlined and "no-inline" in filters)]
        if "focus" in filters and not any(matches("focus", f) for f in frames):
            continue
        if any(matches("ignore", f) for f in frames):
            continue
        frames = [f for f in frames if "show" not in filters or matches("show", f)]
        names = [f.function for f in frames if not matches("hide", f)]
        if names:
            shown.append(((*[TRUNCATED] * where["truncated"], *names), count, where))
    return whole, shown


def summed(shown, keys_of):
    """Samples by key, where a stack counts once for each of its distinct keys."""
    counts = Counter()
    for stack, count, where in shown:
        counts.update(dict.fromkeys(keys_of(stack, where), count))
    return counts


def prefixes(stack):
    return [stack[:length] for length in range(1, len(stack) + 1)]


def by_path(rows, key):
    paths = {None: ()}
    for row in rows:
        paths[row["id"]] = (*paths[row["parent"]], row["function"])
        assert row["depth"] == len(paths[row["id"]]) - 1
    return +Counter({paths[row["id"]]: row[key] for row in rows})


def by_function(rows, key):
    return +Counter({row["function"]: row[key] for row in rows})


def reachable(edges, start):
    found, last = set(), {start}
    while last:
        last = {callee for caller, callee in edges if caller in last} - found
        found |= last
    return found


class Case:
    def __init__(self, client, seed):
        chance = random.Random(seed)
        samples = list(random_samples(chance))
        with MadeUpSession("random.hot") as session:
            for stack, count, where in samples:
                session.add(stack, count, **where)

        filters = random_filters(chance)
        self.client = client
        self.options = ["-s", "random.hot"]
        self.options += [f"--{k}" if v is None else f"--{k}={v}" for k, v in filters.items()]
        self.whole, self.shown = apply(filters, samples)
        self.selfs = summed(self.shown, lambda stack, _: stack[-1:])
        self.totals = summed(self.shown, lambda stack, _: set(stack) - {TRUNCATED})

    def view(self, *words):
        document = self.client.json(*words, *self.options)
        for row in document["rows"]:
            assert row["self_pct"] <= row["total_pct"] <= 100
            assert row["total_pct"] == pytest.approx(100 * row["total_samples"] / self.whole)
        return document

    def check_report(self):
        rows = self.view("report")["rows"]
        assert by_function(rows, "self_samples") == self.selfs
        assert by_function(rows, "total_samples") == self.totals
        for by in ("line", "file", "address", "module", "cpu", "thread,module"):
            rows = self.view("report", "--by", by)["rows"]
            assert sum(row["self_samples"] for row in rows) == sum(self.selfs.values())

        rows = self.view("report", "--by", "thread,function")["rows"]
        assert {(row["tid"], row["function"]): row["total_samples"] for row in rows} == summed(
            self.shown, lambda stack, where: [(where["tid"], f) for f in stack if f != TRUNCATED]
        )

    def check_folded(self):
        expected = summed(self.shown, lambda stack, where: [(where["process"], *stack)])
        assert self.client.stacks(*self.options) == expected

    def check_trees(self):
        rows = self.view("tree", "--min-percent=0")["rows"]
        assert by_path(rows, "self_samples") == summed(self.shown, lambda stack, _: [stack])
        totals = summed(self.shown, lambda stack, _: prefixes(stack))
        assert by_path(rows, "total_samples") == totals

        least = 0.0501 * sum(self.selfs.values())
        rows = self.view("tree", "--min-percent=5.01")["rows"]
        assert by_path(rows, "total_samples") == {k: v for k, v in totals.items() if v >= least}

        rows = self.view("tree", "--bottom-up", "--min-percent=0")["rows"]
        expected = summed(self.shown, lambda stack, _: prefixes(stack[::-1]))
        assert by_path(rows, "total_samples") == expected

    def check_rooted_trees(self, name):
        def tail(stack):
            return prefixes(stack[stack.index(name) :]) if name in stack else []

        for step, options in ((1, []), (-1, ["--bottom-up"])):
            rows = self.view("tree", name, "--min-percent=0", *options)["rows"]
            expected = summed(self.shown, lambda stack, _: tail(stack[::step]))
            assert by_path(rows, "total_samples") == expected
            assert rows[0]["total_samples"] == self.totals[name]

    def check_graph(self):
        graph = self.view("graph")
        rows = graph["rows"]
        assert by_function(rows, "self_samples") == self.selfs
        assert by_function(rows, "total_samples") == self.totals

        edges = summed(self.shown, lambda stack, _: zip(stack, stack[1:]))
        callers = {(c["function"], row["function"]): c for row in rows for c in row["callers"]}
        assert {edge: c["total_samples"] for edge, c in callers.items()} == edges
        assert +Counter({edge: c["self_samples"] for edge, c in callers.items()}) == summed(
            self.shown, lambda stack, _: [stack[-2:]] if stack[1:] else []
        )
        callees = {(row["function"], c["function"]): c for row in rows for c in row["callees"]}
        assert callees.keys() == {edge for edge in edges if edge[0] != TRUNCATED}

        for row in rows:
            name = row["function"]
            members = {other for other in reachable(edges, name) if name in reachable(edges, other)}
            assert row["recursive"] == bool(members)
            assert (row["cycle"] is not None) == (len(members) > 1)
            if row["cycle"]:
                cycle = graph["cycles"][row["cycle"] - 1]
                assert members == {r["function"] for r in rows if r["cycle"] == row["cycle"]}
                assert cycle["size"] == len(members)
                assert cycle["total_samples"] == sum(n for s, n, _ in self.shown if members & {*s})

    def check_diff(self):
        rows = self.client.json("diff", "random.hot", "random.hot", *self.options[2:])["rows"]
        assert by_function(rows, "before_samples") == by_function(rows, "after_samples")
        assert by_function(rows, "after_samples") == self.selfs
        assert not any(row["significant"] for row in rows)


@pytest.mark.parametrize("seed", range(30))
def test_every_view_agrees_with_the_samples(client, seed):
    case = Case(client, seed)
    case.check_report()
    case.check_folded()
    case.check_trees()
    case.check_graph()
    case.check_diff()
    for name, _ in case.totals.most_common()[::6]:
        case.check_rooted_trees(name)
