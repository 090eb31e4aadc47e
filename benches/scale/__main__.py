"""Measures start-up, memory, large state and the gap at a swap, from outside the real binary.

It needs `make build samples` and a machine that is doing nothing else.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

from benches.lib.arguments import parse_names
from benches.lib.keyed import SESSIONS, STEADY_ROWS_A_SECOND, TIMERS, TOTALS, make_job, stored_versions
from benches.lib.paths import SAMPLES, WASMILL
from benches.lib.process import MIB, command, peak_mib, running, timed, wait_until
from benches.lib.report import spread


def next_data_files(job: Path, count: int) -> list[int]:
    """The sizes of the next files of state that a running job writes."""
    folder = job.parent / ".wasmill/job/data"
    known, sizes = set(folder.iterdir()), list[int]()

    def look() -> bool:
        new = {path for path in folder.iterdir() if "#" not in path.name} - known
        known.update(new)
        sizes.extend(path.stat().st_size for path in new)
        return len(sizes) >= count

    wait_until(look)
    return sizes


class Arrivals:
    """Notes when each piece of a job's standard output arrives."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.times: list[float] = []
        threading.Thread(target=self.listen, args=[process], daemon=True).start()
        wait_until(lambda: bool(self.times), every_seconds=0.01)

    def listen(self, process: subprocess.Popen[bytes]) -> None:
        while process.stdout and process.stdout.read(MIB):
            self.times.append(time.perf_counter())

    def longest_gap_ms(self, work: Callable[[], object]) -> float:
        first = len(self.times) - 1
        work()
        time.sleep(0.1)
        return max(later - earlier for earlier, later in pairwise(self.times[first:])) * 1000


@contextmanager
def steady(job: Path) -> Iterator[tuple[subprocess.Popen[bytes], Arrivals]]:
    """Resumes a job at a rate that it keeps up with, printing its rows."""
    with running(job, f"source.rows.rate={STEADY_ROWS_A_SECOND}", "sink.out.type=stdout") as process:
        yield process, Arrivals(process)


def filled(folder: Path, keys: int) -> Path:
    """A stopped job whose state holds every key."""
    job = make_job(folder, TOTALS, keys, copies=40 if keys > STEADY_ROWS_A_SECOND else 4000)
    with running(job, *([] if keys > STEADY_ROWS_A_SECOND else ["source.rows.rate=10000"])):
        wait_until(lambda: sum(stored_versions(job).values()) == keys)
    return job


def start_up(folder: Path) -> None:
    job = make_job(folder, TOTALS, 1000)
    runs = [timed(WASMILL, "run", job, "--fresh", "--quiet") for _ in range(21)][1:]
    print(
        "1,000 rows:", spread((run.seconds * 1000 for run in runs), "ms"), spread((run.peak_mib for run in runs), "MiB")
    )


def flat_memory(folder: Path) -> None:
    for copies in (100, 1000):
        job = make_job(folder / str(copies), TOTALS, 100_000, copies)
        print(
            f"{copies * 100_000:,} rows on 100,000 keys: {timed(WASMILL, 'run', job, '--fresh', '--quiet').peak_mib:.0f} MiB"
        )
    with running(make_job(folder / "stalled", TOTALS, 100_000, 1000), "sink.out.rate=1") as process:
        for seconds in (2, 10):
            time.sleep(seconds)
            print(f"behind a stalled sink, {seconds} s later: {peak_mib(process):.0f} MiB")
        process.kill()


def pending(folder: Path) -> None:
    for name, work in (("timers", TIMERS), ("sessions", SESSIONS)):
        for keys in (250_000, 1_000_000, 4_000_000):
            usage = timed(WASMILL, "run", make_job(folder / f"{name}-{keys}", work, keys), "--fresh", "--quiet")
            print(f"{keys:,} {name}: {usage.seconds:.2f} s, {usage.peak_mib:.0f} MiB")


def checkpoints(folder: Path) -> None:
    keys = 10_000_000
    job = filled(folder, keys)
    start = time.perf_counter()
    with steady(job) as (_, arrivals):
        print(f"restore, to the first row: {keys / (arrivals.times[0] - start) / 1e6:.1f} M keys a second")
        gaps = [arrivals.longest_gap_ms(lambda: time.sleep(1)) for _ in range(20)]
        print("longest gap in each second, with its checkpoint:", spread(gaps, "ms"))
    for changed in (1000, 100_000):
        with running(job, f"source.rows.rate={changed}"):
            sizes = [size / 1024 for size in next_data_files(job, 10)]
        print(f"{changed:,} changes a second, each checkpoint:", spread(sizes, "KiB"))
    flat_out = command("bench", job, "--warm-up=6s", "--duration=6s")
    print(f"longest pause at {flat_out['rows_per_second'] / 1e6:.1f} M rows a second:", end=" ")
    print(f"{flat_out['longest_barrier_pause_seconds'] * 1000:.1f} ms")


def swaps(folder: Path) -> None:
    for keys in (1000, 10_000_000):
        measure_swaps(filled(folder / str(keys), keys), keys)


def measure_swaps(job: Path, keys: int) -> None:
    def swap(job: Path, module: str) -> None:
        command("swap", job, "work", SAMPLES / module)

    def migrate(job: Path) -> None:
        swap(job, "running-total-v2.wasm")
        # Asking how far it has got would take a core from the job.
        time.sleep(6 if keys > STEADY_ROWS_A_SECOND else 2)

    os.sync()
    with steady(job) as (_, arrivals):
        quiet = [arrivals.longest_gap_ms(lambda: time.sleep(0.3)) for _ in range(10)]
        print(f"{keys:,} keys: longest gap without a swap:", spread(quiet, "ms"))
        gaps = [arrivals.longest_gap_ms(lambda: swap(job, "running-total.wasm")) for _ in range(20)]
        print(f"{keys:,} keys: longest gap across a swap:", spread(gaps, "ms"))
    gaps = []
    for round_number in range(5):
        copy = Path(shutil.copytree(job.parent, job.parent.with_name(f"copy-{round_number}"), symlinks=True)) / job.name
        os.sync()
        with steady(copy) as (_, arrivals):
            gaps.append(arrivals.longest_gap_ms(partial(migrate, copy)))
        if stored_versions(copy) != {"2": keys}:
            raise SystemExit("error: the migration outlasted the measurement")
        shutil.rmtree(copy.parent)
    print(f"{keys:,} keys: longest gap across a swap and its whole migration:", spread(gaps, "ms"))


def many_swaps(folder: Path) -> None:
    keys, swap_count = 100_000, 1000
    job = make_job(folder, TOTALS, keys, copies=1000)
    settings = ["source.rows.rate=200000", "sink.out.type=file", "sink.out.path=out", "sink.out.format=csv"]
    original = (SAMPLES / "running-total.wasm").read_bytes()
    with running(job, *settings) as process:
        wait_until(lambda: bool(stored_versions(job)))
        for number in range(1, swap_count + 1):
            # A custom section makes it another module. Each twentieth has never been compiled.
            name = f"{number if number % 20 == 0 else number % 2:08}".encode()
            (folder / "next.wasm").write_bytes(original + bytes([0, len(name) + 1, len(name)]) + name)
            command("swap", job, "work", folder / "next.wasm")
            if number in (100, swap_count // 2, swap_count):
                print(f"after {number:,} swaps: {peak_mib(process):.0f} MiB at the peak")
    counts = [0] * keys
    for path in sorted((folder / "out").glob("part-*")):
        for line in path.read_text().splitlines()[1:]:
            key, _, count, total, _ = line.split(",")
            counts[int(key)] += 1
            if (int(count), int(total)) != (counts[int(key)], counts[int(key)] * int(key)):
                raise SystemExit(f"error: {path.name} has the row {line} out of turn")
    if max(counts) - min(counts) > 2:
        raise SystemExit("error: some keys lack rows")
    print(f"all {sum(counts):,} rows are exact")


MEASURES: dict[str, Callable[[Path], None]] = {
    "start-up": start_up,
    "memory": flat_memory,
    "pending": pending,
    "checkpoints": checkpoints,
    "swaps": swaps,
    "many-swaps": many_swaps,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = parse_names(parser, MEASURES).names
    for name in names:
        with tempfile.TemporaryDirectory(prefix="wasmill-scale-") as folder:
            MEASURES[name](Path(folder))


if __name__ == "__main__":
    main()
