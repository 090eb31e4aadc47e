"""Measures checkpoints, swaps and restores behind a sink that is 100 times slower than its source.

It needs `make build samples` and a machine that is doing nothing else. `WASMILL` names another binary.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from benches.lib.keyed import TOTALS, make_job
from benches.lib.paths import SAMPLES
from benches.lib.process import command, running, wait_until
from benches.lib.report import spread

SLOWDOWN = 100
KEYS = 100_000
CONTROL_FILE = ".wasmill/job/control.json"
OFTEN = "checkpoints.interval=250ms"
UNALIGNED = "checkpoints.mode=unaligned"
PAUSED = "checkpoints.pause-sources-until-first=true"
DURING_RECOVERY = "checkpoints.during-recovery=true"
MODES = {
    "Aligned": [],
    "Unaligned": [UNALIGNED],
    "Unaligned after 50 ms": [UNALIGNED, "checkpoints.aligned-timeout=50ms"],
}
SHAPES = {"In the operator's chain": [], "After a second shuffle": ["sink.out.key-by=['count']"]}
RESTORES = {
    "Neither": [],
    "`pause-sources-until-first`": [PAUSED],
    "`during-recovery`": [DURING_RECOVERY],
    "Both": [PAUSED, DURING_RECOVERY],
}


def status(job: Path) -> Any:
    wait_until(lambda: (job.parent / CONTROL_FILE).exists(), every_seconds=0.002)
    return command("status", job)


def after_checkpoints(job: Path, count: int) -> Any:
    """The job's status once it has completed `count` more."""
    for _ in range(count):
        wait_until(partial(has_passed, job, status(job)["checkpoint"]), every_seconds=0.02)
    return status(job)


def has_passed(job: Path, checkpoint: int | None) -> bool:
    return bool(status(job)["checkpoint"] != checkpoint)


def under_backpressure(job: Path, settings: list[str], rounds: int) -> list[str]:
    durations, swaps, sizes = [], [], []
    with running(job, OFTEN, *settings):
        after_checkpoints(job, 3)
        for _ in range(rounds):
            durations.append(after_checkpoints(job, 1)["checkpoint_seconds"] * 1000)
            sizes.append(command("state", "ls", job)["in_flight_bytes"] / 1024)
        for _ in range(rounds // 2):
            start = time.perf_counter()
            command("swap", job, "work", SAMPLES / "running-total.wasm")
            swaps.append((time.perf_counter() - start) * 1000)
    return [spread(durations, "ms"), spread(sizes, "KiB"), spread(swaps, "ms")]


def first_checkpoint_ms(job: Path, rate: int, settings: list[str]) -> float:
    """Kills a job under backpressure, and restores it with a tenth of the rate, so that its backlog is long."""
    with running(job, OFTEN, UNALIGNED, f"sink.out.rate={rate}") as process:
        after_checkpoints(job, 3)
        process.kill()
    (job.parent / CONTROL_FILE).unlink()
    if not command("state", "ls", job)["in_flight_bytes"]:
        raise SystemExit("error: the checkpoint has no rows in flight")
    start = time.perf_counter()
    with running(job, OFTEN, UNALIGNED, f"sink.out.rate={rate // 10}", "parallelism=3", *settings) as process:
        wait_until(lambda: status(job)["checkpoint_seconds"] is not None, every_seconds=0.005)
        took = time.perf_counter() - start
        process.kill()
    return took * 1000


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="checkpoints in each case, at least 2; default: 10")
    rounds = max(parser.parse_args().rounds, 2)
    with tempfile.TemporaryDirectory(prefix="wasmill-backpressure-") as name:
        folder = Path(name)
        free = make_job(folder / "free", TOTALS, KEYS, copies=2000)
        rate = int(command("bench", free, "--warm-up=1s", "--duration=2s")["rows_per_second"]) // SLOWDOWN
        print(f"The sink takes {rate:,} rows a second, a hundredth of what the job does without a limit.\n")
        print("| The sink is | Mode | Checkpoint | In flight | Swap |\n|---|---|---|---|---|")
        for shape, placing in SHAPES.items():
            for mode, settings in MODES.items():
                job = make_job(folder / shape / mode, TOTALS, KEYS, copies=100)
                print_row(shape, mode, *under_backpressure(job, [f"sink.out.rate={rate}", *placing, *settings], rounds))
        print("\n| Option | From the start of a restore to its first checkpoint |\n|---|---|")
        for option, settings in RESTORES.items():
            jobs = [make_job(folder / option / str(nth), TOTALS, KEYS, copies=100) for nth in range(rounds // 2)]
            print_row(option, spread((first_checkpoint_ms(job, rate, settings) for job in jobs), "ms"))


if __name__ == "__main__":
    main()
