"""Runs the core jobs on wasmill and on Flink, in turn, and prints a Markdown table.

It needs `make build`, the benchmark guests, Java 17 and a machine that is doing nothing else.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WASMILL = HERE.parent / "target/release/wasmill"
FLINK_VERSION = "2.3.0"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wasmill-tools"
JOBS = {
    "a": "Map and filter",
    "b": "Running maximum, 1,000 live keys",
    "c": "Running count, 1 million keys",
    "d": "Hopping windows",
    "e": "JSON files to windows to files",
}
FLINK_WARM_CPU_SECONDS = 28
FLINK_MEASURED_CPU_SECONDS = 10
FILE_EVENTS = 60_000_000
CHECKED_EVENTS = 300_000


@dataclass(frozen=True)
class Run:
    """One measured stretch of one engine."""

    rows: float
    cpu_seconds: float
    seconds: float
    peak_memory_bytes: float

    @classmethod
    def parse(cls, report: dict[str, Any]) -> "Run":
        return cls(report["rows"], report["cpu_seconds"], report["seconds"], report["peak_memory_bytes"])


def output_of(*command: str | Path, bids: Path | None = None) -> str:
    environment = os.environ | ({"BIDS": str(bids)} if bids else {})
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


class Flink:
    """The peer, installed and compiled on first use."""

    def __init__(self, scratch: Path) -> None:
        if not shutil.which("javac"):
            sys.exit("error: javac is missing. Install a JDK, version 17 or later.")
        site = TOOLS / f"flink-{FLINK_VERSION}"
        jars = site / "pyflink/lib"
        if not jars.is_dir():
            package = f"apache-flink-libraries=={FLINK_VERSION}"
            output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package)
        classes = scratch / "classes"
        output_of("javac", "-proc:none", "-nowarn", "-cp", f"{jars}/*", "-d", classes, *HERE.glob("flink/src/*.java"))
        self.class_path = f"{classes}:{jars}/*"
        self.scratch = scratch
        self.properties: list[str] = []

    def __call__(self, *arguments: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as work:
            options = [
                "-XX:+UseParallelGC",
                "-Xms1g",
                "-Xmx2g",
                "-XX:-UseDynamicNumberOfCompilerThreads",
                "--add-opens=java.base/java.util=ALL-UNNAMED",
                "--add-opens=java.base/java.lang=ALL-UNNAMED",
                "-Djava.net.preferIPv4Stack=true",
                f"-Dlog4j.configurationFile={HERE}/flink/log4j2.properties",
                f"-Djava.io.tmpdir={work}",
                f"-Dwork={work}",
                *self.properties,
            ]
            report: dict[str, Any] = json.loads(
                output_of("java", *options, "-cp", self.class_path, "Peer", *map(str, arguments))
            )
            return report


def check_same_results(job: str, flink: Flink, scratch: Path) -> None:
    """A rate means nothing unless both engines do the same work."""
    settings = [f"source.bids.events={CHECKED_EVENTS}", "sink.out.type=stdout"]
    flags = [f"--set={setting}" for setting in settings] + [f"--state-dir={scratch / job}", "--quiet"]
    values = [
        json.loads(row)["value"] for row in output_of(WASMILL, "run", HERE / f"jobs/{job}.toml", *flags).splitlines()
    ]
    ours, theirs = {"rows": len(values), "sum": sum(values)}, flink("total", job, CHECKED_EVENTS)
    if job == "b":  # A running maximum depends on how the two sources interleave.
        del ours["sum"], theirs["sum"]
    if ours != theirs:
        sys.exit(f"error: job {job} gives {ours} on wasmill and {theirs} on Flink")


def measure(job: str, flink: Flink, bids: Path) -> tuple[Run, Run]:
    timing = ["--warm-up=1s", "--duration=2s" if job == "e" else "--duration=5s"]
    ours = json.loads(output_of(WASMILL, "bench", HERE / f"jobs/{job}.toml", "--json", *timing, bids=bids))
    return Run.parse(ours), Run.parse(flink("rate", job, FLINK_WARM_CPU_SECONDS, FLINK_MEASURED_CPU_SECONDS, bids))


def table_row(job: str, pairs: list[tuple[Run, Run]]) -> str:
    engines = [[pair[engine] for pair in pairs] for engine in (0, 1)]
    rates = [[run.rows / run.cpu_seconds / 1e6 for run in runs] for runs in engines]
    cells = [f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in rates]
    cells.append(f"{statistics.median(rates[0]) / statistics.median(rates[1]):.1f}")
    cells.append(
        " / ".join(f"{statistics.median(run.rows / run.seconds for run in runs) / 1e6:.1f}" for runs in engines)
    )
    cells.append(" / ".join(f"{max(run.peak_memory_bytes for run in runs) / 2**20:.0f}" for runs in engines))
    return f"| {job}. {JOBS[job]} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help="any of a, b, c, d and e; default: all")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each job on each engine")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no job {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder:
        scratch = Path(folder)
        flink = Flink(scratch)
        print("| Job | wasmill, M events a CPU-second | Flink | Ratio | M events a second | Peak MiB |")
        print("|---|---|---|---|---|---|")
        for job in arguments.jobs:
            if job == "e":
                flink("write", scratch / "bids", FILE_EVENTS)
                os.sync()
            else:
                check_same_results(job, flink, scratch)
            print(table_row(job, [measure(job, flink, scratch / "bids") for _ in range(arguments.rounds)]), flush=True)


if __name__ == "__main__":
    main()
