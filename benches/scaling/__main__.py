"""Measures how wasmill scales: with workers, with parallelism and with the size of a plan. Latency too.

It needs `make build`, `scripts/build-guests benches` and a machine that is doing nothing else. `WASMILL` names another
binary.
"""

import argparse
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benches.lib.keyed import STEADY_ROWS_A_SECOND
from benches.lib.paths import ROOT, WASMILL
from benches.lib.process import Usage, command, cpu_seconds, peak_mib
from benches.lib.report import publish, spread

CORE_JOBS = "abcd"
WIDE_PARALLELISM = 128
PLAN_STEPS = 1000
PLAN_PARALLELISMS = (125, 250, 500)
PLAN_MODULE = ROOT / "target/bench-guests/running-max.wasm"
# A job that falls behind its rate shows the latency of a lighter load.
LEAST_SHARE_OF_RATE = 0.95


def bench(job: str, seconds: float, workers: int, parallelism: int, *settings: str) -> Any:
    flags = [f"--set={setting}" for setting in (f"workers={workers}", f"parallelism={parallelism}", *settings)]
    # Calls start small, and take far longer to reach their full size when many tasks share the workers.
    warm_up = "2.5s" if parallelism == WIDE_PARALLELISM else "0.5s"
    times = [f"--warm-up={warm_up}", f"--duration={seconds}s"]
    report = command("bench", ROOT / f"benches/core/{job}.toml", *times, *flags)
    if not report["rows"]:
        raise SystemExit(f"error: job {job} read no rows with {' '.join(flags)}. Is the machine busy?")
    return report


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def rate_tables(rounds: int, seconds: float) -> list[str]:
    """Each ratio is of two runs of one round, which alternate in going first."""
    cases = [(job, *shape) for job in CORE_JOBS for shape in ((1, 1), (1, 2), (2, 2))]
    cases.insert(cases.index(("b", 2, 2)) + 1, ("b", 2, WIDE_PARALLELISM))
    millions: dict[tuple[str, int, int], list[float]] = defaultdict(list)
    for nth in range(rounds):
        for job, workers, parallelism in reversed(cases) if nth % 2 else cases:
            rate = bench(job, seconds, workers, parallelism)["rows_per_second"]
            millions[job, workers, parallelism].append(rate / 1e6)

    def row(job: str, first: tuple[int, int], second: tuple[int, int]) -> list[str]:
        before, after = millions[job, *first], millions[job, *second]
        ratios = [new / old for old, new in zip(before, after, strict=True)]
        return [job, spread(before), spread(after), spread(ratios)]

    return [
        table(
            ["Job at parallelism 2", "One worker, M rows a second", "Two workers", "Ratio"],
            [row(job, (1, 2), (2, 2)) for job in CORE_JOBS],
        ),
        table(
            ["Job", "One worker at parallelism 1", "Two workers at parallelism 2", "Ratio"],
            [row(job, (1, 1), (2, 2)) for job in CORE_JOBS],
        ),
        table(
            ["Job", "Parallelism 2, M rows a second", f"Parallelism {WIDE_PARALLELISM}", "Ratio"],
            [row("b", (2, 2), (2, WIDE_PARALLELISM))],
        ),
    ]


def latency_table(rounds: int, seconds: float) -> str:
    reports = [bench("b", seconds, 2, 2, f"source.bids.rate={STEADY_ROWS_A_SECOND}") for _ in range(rounds)]
    slowest = min(report["rows_per_second"] for report in reports)
    if slowest < LEAST_SHARE_OF_RATE * STEADY_ROWS_A_SECOND:
        raise SystemExit(f"error: job b read only {slowest:,.0f} rows a second. Is the machine busy?")
    latencies = [step["latency_seconds"] for report in reports for step in report["steps"] if step["name"] == "out"]
    cells = [spread([latency[quantile] * 1000 for latency in latencies]) for quantile in ("p50", "p99", "max")]
    return table(
        ["Source to sink", "p50, ms", "p99, ms", "Longest, ms"],
        [[f"Job b at {STEADY_ROWS_A_SECOND:,} rows a second", *cells]],
    )


def long_job(parallelism: int) -> str:
    """A source, a sink, and between them Wasm operators that each follow a shuffle."""
    last = PLAN_STEPS - 2
    lines = [f"parallelism = {parallelism}", f"max-parallelism = {max(PLAN_PARALLELISMS)}", "source.s0.type = 'bids'"]
    for step in range(1, last + 1):
        key = "auction" if step % 2 else "bidder"
        lines.append(f"operator.s{step} = {{ input = 's{step - 1}', key-by = ['{key}'], module = '{PLAN_MODULE}' }}")
    return "\n".join([*lines, f"sink.out = {{ input = 's{last}', type = 'discard' }}"])


def plan(job: Path) -> Usage:
    """The peak is read while the process waits to print the rest: `wait4` would count this one's memory too."""
    start = time.perf_counter()
    with subprocess.Popen([WASMILL, "plan", job], stdout=subprocess.PIPE, bufsize=0, pipesize=4096) as process:
        if not process.stdout or not process.stdout.read(1):
            raise SystemExit(f"error: {job} was not planned")
        usage = Usage(time.perf_counter() - start, cpu_seconds(process.pid), peak_mib(process))
        process.stdout.read()
    return usage


def plan_table(rounds: int) -> str:
    rows = []
    with tempfile.TemporaryDirectory(prefix="wasmill-scaling-") as folder:
        job = Path(folder) / "long.toml"
        for parallelism in PLAN_PARALLELISMS:
            job.write_text(long_job(parallelism))
            # The first run may have to compile the module.
            runs = [plan(job) for _ in range(rounds + 1)][1:]
            seconds, peaks = [run.seconds for run in runs], [run.peak_mib for run in runs]
            rows.append([f"At parallelism {parallelism}", spread(seconds), spread(peaks)])
    return table([f"A plan of {PLAN_STEPS:,} steps", "Seconds", "Peak MiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case; default: 3")
    parser.add_argument("--seconds", type=float, default=2, help="measured in each run; default: 2")
    parser.add_argument("--publish", action="store_true", help="write the tables into docs/performance.md")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not PLAN_MODULE.exists():
        raise SystemExit(f"error: {PLAN_MODULE} is missing. Run `scripts/build-guests benches`.")
    rounds, seconds = arguments.rounds, arguments.seconds
    tables = "\n\n".join([*rate_tables(rounds, seconds), latency_table(rounds, seconds), plan_table(rounds)])
    print(tables)
    if arguments.publish:
        publish("scaling", tables)


if __name__ == "__main__":
    main()
