"""Runs the core jobs on wasmill and on Flink, in turn, and prints a Markdown table.

It needs `make build`, the benchmark guests, Java 17 and a machine that is doing nothing else.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benches.lib.flink import FLINK_WARM_CPU_SECONDS, Comparison, Flink, Run, parse_arguments
from benches.lib.paths import BENCHES, WASMILL
from benches.lib.process import output_of
from benches.lib.report import publish

JOBS = {
    "a": "Map and filter",
    "b": "Running maximum, 1,000 live keys",
    "c": "Running count, 1 million keys",
    "d": "Hopping windows",
    "e": "JSON files to windows to files",
}
FLINK_MEASURED_CPU_SECONDS = 10
FILE_EVENTS = 140_000_000
CHECKED_EVENTS = 300_000


def check_same_results(job: str, flink: Flink, scratch: Path) -> None:
    """A rate means nothing unless both engines do the same work."""
    settings = [f"source.bids.events={CHECKED_EVENTS}", "sink.out.type=stdout"]
    flags = [f"--set={setting}" for setting in settings] + [f"--state-dir={scratch / job}", "--quiet"]
    values = [
        json.loads(row)["value"] for row in output_of(WASMILL, "run", BENCHES / f"core/{job}.toml", *flags).splitlines()
    ]
    ours, theirs = {"rows": len(values), "sum": sum(values)}, flink("total", job, CHECKED_EVENTS)
    if job == "b":  # A running maximum depends on how the two sources interleave.
        del ours["sum"], theirs["sum"]
    if ours != theirs:
        sys.exit(f"error: job {job} gives {ours} on wasmill and {theirs} on Flink")


def measure(job: str, flink: Flink, bids: Path) -> tuple[Run, Run]:
    timing = ["--warm-up=1s", "--duration=2s" if job == "e" else "--duration=5s"]
    ours = json.loads(output_of(WASMILL, "bench", BENCHES / f"core/{job}.toml", "--json", *timing, bids=bids))
    return Run.parse(ours), Run.parse(flink("rate", job, FLINK_WARM_CPU_SECONDS, FLINK_MEASURED_CPU_SECONDS, bids))


def main() -> None:
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), JOBS)
    with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder:
        scratch = Path(folder)
        flink = Flink(scratch)
        table = Comparison("Job")
        for job in arguments.names:
            if job == "e":
                flink("write", scratch / "bids", FILE_EVENTS)
                os.sync()
            else:
                check_same_results(job, flink, scratch)
            pairs = [measure(job, flink, scratch / "bids") for _ in range(arguments.rounds)]
            table.compare(f"{job}. {JOBS[job]}", [ours for ours, _ in pairs], [theirs for _, theirs in pairs])
    if arguments.publish:
        publish("core", table.text)


if __name__ == "__main__":
    main()
