"""Made-up sessions of `record --threads`, whose every time is known."""

from .made_up import Frame, MadeUpSession

UNKNOWN, PREEMPTED, START, FUTEX, SLEEP = range(5)


def ns(seconds):
    return round(seconds * 1e9)


class MadeUpSchedule(MadeUpSession):
    def __init__(self, path, seconds, **session):
        row = dict(duration_ns=ns(seconds), bucket_ns=1, lost_switches=0)
        super().__init__(path, **{**row, **session})

    def life(self, start, end, called_exit=False, **thread):
        times = dict(start_ns=ns(start), end_ns=end and ns(end), called_exit=called_exit)
        return self.insert("lifetimes", thread_id=self.thread(**thread), **times)

    def wait(self, life, kind, start, waiting, runnable=0, stack=(), **others):
        times = dict(start_ns=ns(start), waiting_ns=ns(waiting), runnable_ns=ns(runnable))
        row = dict(lifetime_id=life, kind=kind, node_id=self.node(stack))
        self.insert("waits", **row, **times, **others)

    def run(self, stack, start, end, **thread):
        for ms in range(round(start * 1000), round(end * 1000)):
            self.add(stack, 1, time=(ms + 0.5) / 1000, **thread)


def write_hand_over(path, solving=2, name="work_done", **row):
    """main prepares for 1 s and waits. The worker is kept from a CPU for 0.5 s, solves, and wakes
    main, which gets a CPU after 0.5 s and runs for 1 s without a sample. idler waits throughout."""
    solved, worker = 1.5 + solving, dict(thread="worker", tid=101)

    with MadeUpSchedule(path, solved + 1.5, **row) as session:
        session.source([f"line {number};" for number in range(1, 31)])
        main = session.life(0, solved + 1.5, called_exit=True)
        helper = session.life(1, solved, **worker)
        idler = session.life(0, None, thread="idler", tid=102)

        session.run(["main", "prepare"], 0, 1)
        session.wait(helper, START, 1, 0, 0.5, waker_id=main)
        session.run(["work", "solve"], 1.5, solved, **worker)
        session.wait(
            main,
            FUTEX,
            1,
            solved - 1,
            0.5,
            [Frame("main", line=7), Frame("sem_wait", "libc.so.6")],
            object_id=session.insert("objects", kind="futex", address=64, name=name),
            waker_id=helper,
            waker_node_id=session.node([Frame("work", line=22), Frame("sem_post", "libc.so.6")]),
        )
        session.wait(idler, SLEEP, 0, solved + 1.5)


def write_ping_pong(path, rounds):
    """Two threads wake each other, and each runs for 6 µs and waits for 4 µs in a round."""
    with MadeUpSchedule(path, rounds * 1e-5) as session:
        lives = [session.life(0, None), session.life(0, None, thread="other", tid=101)]
        node = session.node(["main", "exchange"])
        session.db.executemany(
            "INSERT INTO waits (lifetime_id, kind, start_ns, waiting_ns, runnable_ns, node_id,"
            " waker_id) VALUES (?, ?, ?, 4000, 0, ?, ?)",
            (
                (lives[i % 2], FUTEX, 5000 * i + 500, node, lives[1 - i % 2])
                for i in range(2 * rounds)
            ),
        )
