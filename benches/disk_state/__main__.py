"""Measures the disk back end: memory with state ten times the budget, and job c against Flink with RocksDB.

It needs `make build samples`, the benchmark guests, Java 17 and a machine that is doing nothing else.
`WASMILL` names another binary.
"""

import argparse
import json
import os
import resource
import signal
import statistics
import subprocess
import tempfile
from pathlib import Path

from benches.lib.arguments import parse_names
from benches.lib.flink import FLINK_WARM_CPU_SECONDS, Flink, Run
from benches.lib.keyed import SESSIONS, TIMERS, TOTALS, make_job
from benches.lib.paths import BENCHES, WASMILL
from benches.lib.process import MIB, output_of
from benches.lib.report import spread

STATE_IN_BUDGETS = 10
# The least that the keys and values of one `id` take in each job.
WORKLOADS = {"Values": (TOTALS, 22), "Timers and maps": (TIMERS, 34), "Sessions": (SESSIONS, 36)}
# The default, in which job c's state fits, and a tenth of what that takes in the memory back end.
JOB_C_BUDGETS_MIB = [512, 10]


def on_disk(budget_mib: int) -> list[str]:
    return ["--set=state.backend=disk", f"--set=state.memory={budget_mib}MiB"]


def stored(job: Path) -> tuple[int, int, bool]:
    """The latest checkpoint's number, the size of its keys and values, and whether all input has been read."""
    listed = subprocess.run([WASMILL, "state", "ls", job, "--json"], capture_output=True, check=False)
    if listed.returncode:
        return 0, 0, False
    summary = json.loads(listed.stdout)
    splits = [split["status"] for step in summary["steps"] for split in step["splits"]]
    size = sum(store["bytes"] for step in summary["steps"] for store in step["stores"])
    return summary["checkpoint"], size, set(splits) == {"finished"}


def run_until_read(job: Path, *flags: str) -> resource.struct_rusage:
    """Stops the job after three checkpoints that have all its input. It watches for more, so nothing fires."""
    first = stored(job)[0]
    with subprocess.Popen([WASMILL, "run", job, "--quiet", "--set=source.rows.watch=true", *flags]) as process:
        seen = set[int]()
        try:
            while len(seen) < 3:
                try:
                    process.wait(0.5)
                    raise SystemExit(f"error: {job} failed")
                except subprocess.TimeoutExpired:
                    number, _, is_read = stored(job)
                    seen.update([number] if is_read and number > first else [])
        finally:
            process.send_signal(signal.SIGTERM)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"error: {job} failed")
    return usage


def memory(folder: Path, arguments: argparse.Namespace) -> None:
    budget = arguments.budget
    print(f"With a budget of {budget} MiB, the target is {1.5 * budget + 100:.0f} MiB.\n")
    print(
        "| State | Keys | MiB of keys and values | Peak MiB, filling | Restoring | CPU-seconds, filling | Restoring |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in arguments.state:
        work, key_bytes = WORKLOADS[name]
        keys = STATE_IN_BUDGETS * budget * MIB // key_bytes + 1
        job = make_job(folder / name, work, keys)
        runs = [run_until_read(job, *on_disk(budget), f"--set=parallelism={parallelism}") for parallelism in (2, 3)]
        size = stored(job)[1] / MIB
        if size < STATE_IN_BUDGETS * budget:
            raise SystemExit(f"error: the state came to only {size:.1f} MiB")
        cells = [f"{run.ru_maxrss / 1024:.0f}" for run in runs] + [f"{run.ru_utime + run.ru_stime:.1f}" for run in runs]
        print(f"| {name} | {keys:,} | {size:.0f} | {' | '.join(cells)} |", flush=True)
    print()


def job_c(folder: Path, arguments: argparse.Namespace) -> None:
    flink = Flink(folder)
    print("| Job c, memory for state | wasmill, M events a CPU-second | Flink with RocksDB | Ratio | Peak MiB |")
    print("|---|---|---|---|---|")
    for budget in JOB_C_BUDGETS_MIB:
        flink.properties = [f"-Drocksdb={budget}m"]
        # The warm-up is long enough to meet nearly every key.
        timing = [f"--warm-up={arguments.seconds}s", f"--duration={arguments.seconds}s"]
        ours, theirs = list[Run](), list[Run]()
        for _ in range(arguments.rounds):
            job = BENCHES / "core/c.toml"
            ours.append(Run.parse(json.loads(output_of(WASMILL, "bench", job, "--json", *timing, *on_disk(budget)))))
            theirs.append(Run.parse(flink("rate", "c", FLINK_WARM_CPU_SECONDS, arguments.seconds, folder)))
        rates = [[run.rows / run.cpu_seconds / 1e6 for run in runs] for runs in (ours, theirs)]
        ratio = statistics.median(rates[0]) / statistics.median(rates[1])
        peaks = " / ".join(f"{max(run.peak_memory_bytes for run in runs) / MIB:.0f}" for runs in (ours, theirs))
        print(f"| {budget} MiB | {spread(rates[0])} | {spread(rates[1])} | {ratio:.1f} | {peaks} |", flush=True)


MEASURES = {"memory": memory, "job-c": job_c}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=8, help="MiB, for the measure of memory")
    parser.add_argument("--state", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="its kinds of state")
    parser.add_argument("--rounds", type=int, default=2, help="runs of job c on each engine, at each budget")
    parser.add_argument("--seconds", type=int, default=5, help="how long each is measured")
    arguments = parse_names(parser, MEASURES)
    for name in arguments.names:
        with tempfile.TemporaryDirectory(prefix="wasmill-disk-") as folder:
            MEASURES[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
