"""Measures what many files, many partitions and many columns cost.

It needs `make build` and a machine that is doing nothing else.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benches.lib.paths import WASMILL
from benches.lib.process import cpu_seconds
from benches.lib.report import publish

SOURCE = '[source.rows]\ntype = "file"\npath = "in"\n'
TIMED = 'columns.t = { type = "timestamp", unit = "s" }\nevent-time.column = "t"\n'
DISCARD = '[sink.out]\ninput = "rows"\ntype = "discard"\n'
FILES = '[sink.out]\ninput = "rows"\ntype = "file"\npath = "out"\n'
IDLE_SECONDS = 25


def start(folder: Path, job: str) -> subprocess.Popen[bytes]:
    (folder / "job.toml").write_text(job)
    shutil.rmtree(folder / "out", ignore_errors=True)
    return subprocess.Popen([WASMILL, "run", "job.toml", "--fresh", "--quiet"], cwd=folder)


def finish(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """Its CPU-seconds, and its peak memory in MiB."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("error: the job failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def rows_read(folder: Path) -> int:
    answer = subprocess.run([WASMILL, "status", "job.toml", "--json"], cwd=folder, capture_output=True, check=False)
    return int(json.loads(answer.stdout)["steps"][0]["rows_in"]) if answer.returncode == 0 else 0


def many_files(folder: Path, count: int) -> str:
    for number in range(count):
        (folder / f"in/{number:07}.csv").write_text(f"t\n{1_700_000_000 + number}\n")
    bounded, _ = finish(start(folder, SOURCE + TIMED + DISCARD))
    process = start(folder, f"{SOURCE}watch = true\n{TIMED}{DISCARD}")
    while rows_read(folder) < count:
        time.sleep(0.2)
    watched = cpu_seconds(process.pid)
    # The first checkpoint holds every file.
    time.sleep(12)
    state = folder / ".wasmill/job"
    before, began = {*state.rglob("*")}, cpu_seconds(process.pid)
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(process.pid) - began) / IDLE_SECONDS
    written = [path for path in state.rglob("*") if path not in before and path.stat().st_size]
    checkpoints = sum(path.parent.name == "manifests" for path in written)
    size = sum(path.stat().st_size for path in written) / checkpoints
    process.terminate()
    _, memory = finish(process)
    return f"| {count:,} | {bounded:.2f} | {watched:.2f} | {idle:.1%} | {size / 1000:.1f} kB | {memory:.0f} |"


def written_files(folder: Path, what: str, source: str, sink: str) -> str:
    seconds, memory = finish(start(folder, f'{SOURCE}{source}{FILES}format = "parquet"\n{sink}'))
    return f"| {what} | {len([*folder.glob('out/**/part-*')]):,} | {seconds:.2f} | {memory:.0f} |"


def many_partitions(folder: Path, count: int) -> str:
    chance = random.Random(1)
    (folder / "in/a.csv").write_text("k,v\n" + "".join(f"{chance.randrange(count)},{v}\n" for v in range(200_000)))
    columns = 'columns = { k = "int64", v = "int64" }\n'
    return written_files(folder, f"200,000 rows over {count:,} partitions", columns, 'partition-by = ["k"]\n')


def many_columns(folder: Path, count: int) -> str:
    names = [f"c{column}" for column in range(count)]
    rows = [names, *([str((row + column) % 97) for column in range(count)] for row in range(2000))]
    (folder / "in/a.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    columns = "".join(f'columns.{name} = "int64"\n' for name in names)
    return written_files(folder, f"2,000 rows of {count:,} columns", columns, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true", help="rewrite the tables in docs/performance.md")
    options = parser.parse_args()
    tables = {
        "files-read": (
            "| Files | CPU-seconds to read | With `watch` | Of a core, idle | An idle checkpoint | Peak MiB |",
            [(many_files, 10_000), (many_files, 100_000)],
        ),
        "files-written": (
            "| From CSV to Parquet | Files | CPU-seconds | Peak MiB |",
            [(many_partitions, 100), (many_partitions, 1000), (many_columns, 1000), (many_columns, 4096)],
        ),
    }
    for name, (head, cases) in tables.items():
        lines = [head, "|---" * (head.count("|") - 1) + "|"]
        for measure, count in cases:
            with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder:
                (Path(folder) / "in").mkdir()
                lines.append(measure(Path(folder), count))
        table = "\n".join(lines)
        print(table, flush=True)
        if options.publish:
            publish(name, table)


if __name__ == "__main__":
    main()
