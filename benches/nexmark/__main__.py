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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.lib.flink import Comparison, Flink, Run, parse_arguments
from benches.lib.paths import BENCHES, ROOT, WASMILL
from benches.lib.process import output_of
from benches.lib.report import Table, publish, spread

RIG = Path(os.environ.get("WASMILL_RIG") or ROOT / "target/release/wasmill-rig")
# Each has a title, and the laps that take Flink about 6 to 8 CPU-seconds.
QUERIES = {
    "q0": ("Pass through", 300),
    "q1": ("Currency conversion", 80),
    "q2": ("Selection", 300),
    "q3": ("Local item suggestion", 60),
    "q4": ("Average price for a category", 3),
    "q5": ("Hot items", 5),
    "q6": ("Average price by seller", 3),
    "q7": ("Highest bid", 4),
    "q8": ("Monitor new users", 40),
    "q9": ("Winning bids", 2),
    "q11": ("User sessions", 5),
    "q18": ("Find last bid", 4),
    "q19": ("Auction top 10", 3),
    "q21": ("Add channel id", 14),
    "q22": ("URL directories", 12),
}
NOT_ON_FLINK = {"q6"}
CORE_EVENTS = {"a": 150_000_000, "b": 40_000_000, "c": 15_000_000, "d": 40_000_000}
FLINK_WARM_CPU_SECONDS = 15
FLINK_HEAP = ["-Xms4g", "-Xmx8g"]

Report = dict[str, Any]


@dataclass(frozen=True)
class Ours:
    """The rig's reports on one job."""

    sandboxed: list[Report]
    native: list[Report]


def run_ours(name: str, rounds: int) -> Ours:
    if name in QUERIES:
        job = [f"{BENCHES}/nexmark/{name}.toml", f"--laps={QUERIES[name][1]}"]
    else:
        job = [f"{BENCHES}/core/{name}.toml", f"--set=source.bids.events={CORE_EVENTS[name]}"]
    ours = Ours([], [])
    for _ in range(rounds):
        ours.sandboxed.append(json.loads(output_of(RIG, *job)))
        ours.native.append(json.loads(output_of(RIG, *job, "--native")))
    check_same_counts(name, ours.sandboxed + ours.native, "sandboxed, then native")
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
    table, measured = Comparison("Query"), dict[str, Ours]()
    for name in names:
        title, laps = QUERIES[name]
        ours = measured[name] = run_ours(name, rounds)
        theirs = list[Report]()
        if flink and name not in NOT_ON_FLINK:
            query = BENCHES / f"flink/nexmark/{name}.sql"
            theirs = flink("nexmark", query, flink.scratch, laps, FLINK_WARM_CPU_SECONDS, rounds)["runs"]
            check_same_counts(name, ours.sandboxed + theirs, "wasmill, then Flink")
        table.compare(f"{name}. {title}", list(map(Run.parse, ours.sandboxed)), list(map(Run.parse, theirs)))
    if table.ratios:
        table.add("Geometric mean", "", "", f"{statistics.geometric_mean(table.ratios):.1f}")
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
    measured |= {name: run_ours(name, arguments.rounds) for name in arguments.names if name in CORE_EVENTS}
    cost = sandbox_cost(measured)
    if arguments.publish:
        publish("sandbox", cost.text)


if __name__ == "__main__":
    main()
