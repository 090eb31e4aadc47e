"""Times ordinary jobs from start to end, beside DuckDB's query for the same rows.

It needs `make build samples` and a machine that is doing nothing else.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from contextlib import chdir
from pathlib import Path

from benches.everyday.cases import CASES, Case
from benches.lib import events
from benches.lib.events import DUCKDB
from benches.lib.flink import parse_arguments
from benches.lib.paths import WASMILL
from benches.lib.process import Usage, output_of, timed
from benches.lib.report import Table, publish, spread


def run_both(case: Case) -> tuple[Usage, Usage]:
    """A time means nothing unless both give the same rows."""
    last = "work" if ".work]" in case.steps else "rows"
    sink = f'[sink.out]\ninput = "{last}"\ntype = "file"\npath = "out"\nformat = "{case.format}"\n'
    select = f"select = {json.dumps(case.select)}" if case.select else ""
    Path("job.toml").write_text(f"parallelism = 2\n{case.steps}\n{sink}{select}")
    ours = timed(WASMILL, "run", "job.toml", "--quiet")
    theirs = timed(DUCKDB, "run", f"SET threads = 2; COPY ({case.query}) TO 'out/peer.{case.format}'")
    digests = [
        list(
            json.loads(
                output_of(DUCKDB, "run", f"SELECT count(*), {case.totals} FROM '{files}.{case.format}'")
            ).values()
        )
        for files in ("out/part-*", "out/peer")
    ]
    if digests[0] != digests[1]:
        raise SystemExit(f"error: {case.title}: wasmill gives {digests[0]} and DuckDB {digests[1]}")
    for folder in ("out", ".wasmill"):
        shutil.rmtree(folder)
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parse_arguments(parser, CASES)
    idle = min((timed(DUCKDB, "run", "SET threads = 2") for _ in range(5)), key=lambda usage: usage.seconds)
    table = Table("Job", "CPU-seconds", "Over DuckDB's", "Seconds", "Over DuckDB's", "Peak MiB")
    compiled: list[tuple[float, float]] = []
    with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder, chdir(folder):
        for case in (CASES[name] for name in arguments.names):
            for file in case.files:
                events.make(Path(file), arguments.rows, arguments.seed)
            ours, theirs = zip(*(run_both(case) for _ in range(arguments.rounds)), strict=True)
            cpu, wall = [run.cpu_seconds for run in ours], [run.seconds for run in ours]
            over_cpu = statistics.median(cpu) / (
                statistics.median(run.cpu_seconds for run in theirs) - idle.cpu_seconds
            )
            over_wall = statistics.median(wall) / (statistics.median(run.seconds for run in theirs) - idle.seconds)
            peak = statistics.median(run.peak_mib for run in ours)
            table.add(case.title, spread(cpu), f"{over_cpu:.2f}", spread(wall), f"{over_wall:.2f}", f"{peak:.0f}")
            compiled += [] if case.is_interpreted else [(over_cpu, over_wall)]
    if compiled:
        cpu_mean, wall_mean = (f"{statistics.geometric_mean(ratios):.2f}" for ratios in zip(*compiled, strict=True))
        table.add("Geometric mean, without Python and JavaScript", "", cpu_mean, "", wall_mean)
    if arguments.publish:
        publish("everyday", table.text)


if __name__ == "__main__":
    main()
