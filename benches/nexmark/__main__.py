"""Runs Nexmark on wasmill and on Flink, and wasmill's operators with and without the sandbox. Prints Markdown tables.

It needs the release binaries, the benchmark guests, Java 17 and a machine that is doing nothing else.
The core jobs a to d are only in the table of the sandbox's cost. `WASMILL` and `WASMILL_RIG` name other binaries.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from benches.lib.flink import Comparison, Flink, Run, parse_arguments
from benches.lib.paths import BENCHES, ROOT, WASMILL
from benches.lib.process import output_of
from benches.lib.report import Table, publish, spread

RIG = Path(os.environ.get("WASMILL_RIG") or ROOT / "target/release/wasmill-rig")


@dataclass(frozen=True)
class Query:
    title: str
    # These take Flink about 6 to 8 CPU-seconds.
    laps: int
    # For the rig. `{scratch}` is a folder that lasts for one run.
    flags: tuple[str, ...] = ()
    # What the job reads beside Nexmark's tables.
    other_rows: int = 0
    on_flink: bool = True


QUERIES = {
    "q0": Query("Pass through", 300),
    "q1": Query("Currency conversion", 80),
    "q2": Query("Selection", 300),
    "q3": Query("Local item suggestion", 60),
    "q4": Query("Average price for a category", 3),
    "q5": Query("Hot items", 5),
    "q6": Query("Average price by seller", 3, on_flink=False),
    "q7": Query("Highest bid", 4),
    "q8": Query("Monitor new users", 40),
    "q9": Query("Winning bids", 2),
    "q10": Query("Log to file system", 3, flags=("--set=sink.out.path={scratch}",)),
    "q11": Query("User sessions", 5),
    "q12": Query("Processing time windows", 8, flags=("--sum=bid_count",)),
    "q13": Query("Side input join", 50, other_rows=1),
    "q14": Query("Calculation", 35),
    "q15": Query("Bidding statistics", 12),
    "q16": Query("Channel statistics", 2),
    "q17": Query("Auction statistics", 9),
    "q18": Query("Find last bid", 4),
    "q19": Query("Auction top 10", 3),
    "q20": Query("Expand bid with auction", 3),
    "q21": Query("Add channel id", 14),
    "q22": Query("URL directories", 12),
}
CORE_EVENTS = {"a": 150_000_000, "b": 40_000_000, "c": 15_000_000, "d": 40_000_000}
FLINK_WARM_CPU_SECONDS = 15
FLINK_HEAP = ["-Xms4g", "-Xmx8g"]

Report = dict[str, Any]


@dataclass(frozen=True)
class Ours:
    """The rig's reports on one job."""

    sandboxed: list[Report]
    # Empty if the job has no module.
    native: list[Report]


def run_rig(job: Path, flags: list[str], other_rows: int) -> Report:
    with tempfile.TemporaryDirectory(prefix="wasmill-nexmark-") as scratch:
        report: Report = json.loads(output_of(RIG, job, *(flag.format(scratch=scratch) for flag in flags)))
    return report | {"rows": report["rows"] - other_rows}


def run_ours(job: Path, flags: list[str], rounds: int, other_rows: int = 0) -> Ours:
    steps = tomllib.loads(job.read_text())
    has_module = any("module" in step for kind in ("operator", "window") for step in steps.get(kind, {}).values())
    ours = Ours([], [])
    for _ in range(rounds):
        ours.sandboxed.append(run_rig(job, flags, other_rows))
        if has_module:
            ours.native.append(run_rig(job, [*flags, "--native"], other_rows))
    check_same_counts(job.stem, ours.sandboxed + ours.native, "sandboxed, then native")
    return ours


def check_same_counts(name: str, reports: list[Report], order: str) -> None:
    """A rate means nothing unless every run does the same work."""
    counts = [(report["rows"], report["results"]) for report in reports]
    if len(set(counts)) > 1 or not counts[0][1]:
        sys.exit(f"error: the runs of {name} disagree or are empty. Rows in and out ({order}): {counts}")


def prepare_flink(scratch: Path) -> Flink:
    """Writes the lap into `scratch`, a file for each table."""
    flink = Flink(scratch)
    flink.heap = FLINK_HEAP
    for table in ("person", "auction", "bid"):
        flags = [f"--set=source.events.table={table}", f"--state-dir={scratch / table}", "--quiet"]
        with open(scratch / f"{table}.csv", "wb") as file:
            subprocess.run([WASMILL, "run", BENCHES / "flink/lap.toml", *flags], check=True, stdout=file)
    os.sync()
    return flink


def compare_queries(names: list[str], rounds: int, flink: Flink | None) -> tuple[Table, dict[str, Ours]]:
    table, measured, ratios = Comparison("Query"), dict[str, Ours](), list[float]()
    for name in names:
        query = QUERIES[name]
        forms = {f"{name}. {query.title}": BENCHES / f"nexmark/{name}.toml"}
        if (steps := BENCHES / f"nexmark/{name}-steps.toml").exists():
            forms[f"{name}, with no module"] = steps
        for job in forms.values():
            measured[job.stem] = run_ours(job, [f"--laps={query.laps}", *query.flags], rounds, query.other_rows)
        theirs = list[Report]()
        if flink and query.on_flink:
            sql = BENCHES / f"flink/nexmark/{name}.sql"
            theirs = flink("nexmark", sql, flink.scratch, query.laps, FLINK_WARM_CPU_SECONDS, rounds)["runs"]
        ours = {title: measured[job.stem].sandboxed for title, job in forms.items()}
        check_same_counts(name, [*chain(*ours.values()), *theirs], "wasmill's forms, then Flink")
        for title, reports in ours.items():
            table.compare(title, list(map(Run.parse, reports)), list(map(Run.parse, theirs)))
        if theirs:  # A query counts once, in its first form.
            ratios.append(table.ratios[-len(forms)])
    if ratios:
        table.add("Geometric mean, without the second forms", "", "", f"{statistics.geometric_mean(ratios):.1f}")
    return table, measured


def sandbox_cost(measured: dict[str, Ours]) -> Table:
    table, ratios = Table("Job", "Sandboxed, CPU ns an event", "Native", "Ratio"), list[float]()
    for name, ours in measured.items():
        sandboxed, native = (
            [report["cpu_seconds"] / report["rows"] * 1e9 for report in reports]
            for reports in (ours.sandboxed, ours.native)
        )
        ratios.append(statistics.median(sandboxed) / statistics.median(native))
        table.add(name, spread(sandboxed), spread(native), f"{ratios[-1]:.2f}")
    table.add("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-flink", action="store_true", help="run only wasmill, and publish only the sandbox's cost")
    arguments = parse_arguments(parser, [*QUERIES, *CORE_EVENTS])
    if not RIG.is_file():
        sys.exit(f"error: {RIG} is missing. Run `cargo build --release --locked --workspace --bins`.")
    measured = dict[str, Ours]()
    if queries := [name for name in arguments.names if name in QUERIES]:
        with tempfile.TemporaryDirectory(prefix="wasmill-nexmark-") as folder:
            flink = None if arguments.no_flink else prepare_flink(Path(folder))
            comparison, measured = compare_queries(queries, arguments.rounds, flink)
        if arguments.publish and flink:
            publish("nexmark", comparison.text)
        print()
    for name in (name for name in arguments.names if name in CORE_EVENTS):
        events = f"--set=source.bids.events={CORE_EVENTS[name]}"
        measured[name] = run_ours(BENCHES / f"core/{name}.toml", [events], arguments.rounds)
    if with_modules := {name: ours for name, ours in measured.items() if ours.native}:
        cost = sandbox_cost(with_modules)
        if arguments.publish:
            publish("sandbox", cost.text)


if __name__ == "__main__":
    main()
