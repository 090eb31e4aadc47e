"""Runs jobs of awkward shapes at one size and at ten times that, and times a stop in the middle of the larger.

It needs `make build samples` and a machine that is doing nothing else.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benches.lib.flink import parse_arguments
from benches.lib.paths import SAMPLES, WASMILL
from benches.lib.process import running, timed
from benches.lib.report import Table, publish

START_SECONDS = 1_600_000_000
SOURCE = """
parallelism = 2
late = "drop"
max-errors.share = 1
[source.rows]
type = "file"
path = "in.csv"
columns = { key = "int64", user = "string", at = { type = "timestamp", unit = "s" } }
event-time.column = "at"
"""
COUNT = 'aggregate.n = "count"\n'
SILENCE = f'module = "{SAMPLES}/silence.wasm"\nconfig.gap = "1s"\n'


@dataclass(frozen=True)
class Case:
    title: str
    rows: int
    # A row's key and its seconds since the start, from its number.
    row: Callable[[int], tuple[int, int]]
    kind: str
    keys: str
    # How far the watermark trails, which is how much state there is.
    delay: str = "10000d"
    disk_budget: str | None = None

    def write(self, folder: Path, rows: int) -> Path:
        with open(folder / "in.csv", "w") as file:
            file.write("key,user,at\n")
            made = enumerate(map(self.row, range(rows)))
            file.writelines(f"{key},user-{number:012},{START_SECONDS + seconds}\n" for number, (key, seconds) in made)
        state = f'state = {{ backend = "disk", memory = "{self.disk_budget}" }}' if self.disk_budget else ""
        (folder / "job.toml").write_text(f"""{state}{SOURCE}event-time.max-out-of-order = "{self.delay}"
            [sink.out]\ninput = "work"\ntype = "discard"
            [{self.kind}.work]\ninput = "rows"\nkey-by = "key"\n{self.keys}""")
        return folder / "job.toml"


def one_key(seconds_apart: int) -> Callable[[int], tuple[int, int]]:
    return lambda number: (0, number * seconds_apart)


CASES = {
    "value": Case(
        "One accumulator holds every row",
        40_000,
        one_key(0),
        "window",
        f'tumble = "1d"\nmodule = "{SAMPLES}/distinct-count.wasm"\nconfig.column = "user"',
    ),
    "timers": Case("One key's timers and map", 30_000, one_key(2), "operator", SILENCE),
    "disk-timers": Case("The same, on disk with 2 MiB", 30_000, one_key(2), "operator", SILENCE, disk_budget="2MiB"),
    "disk-windows": Case(
        "One key's windows, likewise", 50_000, one_key(60), "window", f'tumble = "1m"\n{COUNT}', disk_budget="2MiB"
    ),
    "disk-sessions": Case(
        "One key's sessions, likewise", 50_000, one_key(120), "window", f'session = "1m"\n{COUNT}', disk_budget="2MiB"
    ),
    "disk-keys": Case(
        "Windows of 5,000 keys, on disk with 16 MiB",
        300_000,
        lambda number: (number % 5000, number // 5000 * 60),
        "window",
        f'tumble = "1m"\n{COUNT}',
        disk_budget="16MiB",
    ),
    "late": Case(
        "Late rows in a hop of a day, by the minute",
        100_000,
        lambda number: (number % 10, number - (3000 if number % 50 == 0 else 0)),
        "window",
        f'hop = {{ size = "24h", slide = "1m" }}\nallowed-lateness = "1h"\n{COUNT}',
        delay="0s",
    ),
    "errors": Case(
        "Every tenth row fails",
        20_000,
        lambda number: (number % 1000, number - (100_000 if number % 10 == 9 else 0)),
        "operator",
        f'{SILENCE}[sink.errors]\ninput = "work.errors"\ntype = "discard"',
        delay="0s",
    ),
}


def seconds_to_stop(job: Path, after_seconds: float) -> float:
    with running(job, "checkpoints.store=stopped"):
        time.sleep(after_seconds)
        asked = time.perf_counter()
    return time.perf_counter() - asked


def main() -> None:
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), CASES)
    table = Table("Job", "Rows", "CPU-seconds", "For ten times the rows", "Ratio", "µs a row", "A stop, ms")
    for case in (CASES[name] for name in arguments.names):
        with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder:
            cpu = []
            for rows in (case.rows, 10 * case.rows):
                job = case.write(Path(folder), rows)
                runs = [timed(WASMILL, "run", job, "--fresh", "--quiet") for _ in range(arguments.rounds)]
                cpu.append(statistics.median(run.cpu_seconds for run in runs))
            stop = seconds_to_stop(job, runs[0].seconds / 2)
        figures = [f"{cpu[0]:.2f}", f"{cpu[1]:.2f}", f"{cpu[1] / cpu[0]:.1f}", f"{cpu[1] / rows * 1e6:.1f}"]
        table.add(case.title, f"{case.rows:,}", *figures, f"{stop * 1000:.0f}")
    if arguments.publish:
        publish("growth", table.text)


if __name__ == "__main__":
    main()
