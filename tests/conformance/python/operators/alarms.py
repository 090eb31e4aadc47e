"""Timers on both clocks, and event times."""

from dataclasses import dataclass
from datetime import timedelta

from wasmill import Clock, Context, Setup, Timer, Timestamp


@dataclass
class Command:
    op: str
    tag: str | None
    due: Timestamp | None


@dataclass
class Rung:
    tag: str
    due: Timestamp | None
    wall: bool
    fired: int


@dataclass
class Fired:
    count: int = 0


class Alarms:
    def __init__(self, setup: Setup) -> None:
        self.out = setup.output(Rung)
        setup.reads_time()

    def process(self, row: Command, fired: Fired, cx: Context) -> Rung | None:
        clocks = {"time": cx.time_us, "watermark": cx.watermark_us, "now": cx.now_us}
        if row.op in clocks:
            return Rung(row.op, clocks[row.op], False, fired.count)
        if row.due is None:
            raise ValueError(f"{row.op} needs `due`")
        clock: Clock = "processing" if row.op.endswith("-wall") else "event"
        if row.op == "stamp":
            self.out.emit(Rung(row.op, row.due, False, fired.count), time=row.due)
        elif row.op.startswith("set"):
            cx.set_timer(row.due, row.tag, clock=clock)
        else:
            cx.delete_timer(row.due, row.tag, clock=clock)
        return None

    def on_timer(self, timer: Timer[str], fired: Fired, cx: Context) -> Rung:
        fired.count += 1
        if timer.tag == "again":
            cx.set_timer(timer.time + timedelta(seconds=1), "done", clock=timer.clock)
        if timer.tag == "fail":
            raise RuntimeError("the alarm failed")
        return Rung(timer.tag, timer.time_us, timer.clock == "processing", fired.count)
