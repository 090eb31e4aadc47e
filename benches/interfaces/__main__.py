"""Times each way in and out of a job, and the commands around one, on small and large inputs.

It needs `make build samples` and a machine that is doing nothing else.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from itertools import chain, product
from pathlib import Path

from benches.lib import events, s3
from benches.lib.events import COLUMNS
from benches.lib.keyed import stored_versions
from benches.lib.paths import SAMPLES, WASMILL
from benches.lib.process import Usage, running, timed, wait_until
from benches.lib.report import Table, publish, spread

SIZES = (1000, 300_000, 3_000_000)
DISCARD = 'type = "discard"'


def file(path: str, more: str = "") -> str:
    return f'type = "file"\npath = "{path}"\n{more}'


def job(name: str, source: str, sink: str, top: str = "", work: str = "") -> Path:
    steps = f"[source.rows]\n{source}\n{COLUMNS}\n{work}\n[sink.out]\n{sink}\n"
    Path(f"{name}.toml").write_text(f'parallelism = 2\n{top}\n{steps}input = "{"work" if work else "rows"}"\n')
    return Path(f"{name}.toml")


def shell(line: str) -> Usage:
    return timed("/bin/bash", "-o", "pipefail", "-c", line.replace("wasmill ", f"'{WASMILL}' --quiet ") + " >/dev/null")


def copies(store: s3.Store, prefix: str) -> Iterator[tuple[str, Usage]]:
    parquet, bucket = file("../events.parquet"), f"s3://{store.bucket}/{prefix}"
    for title, path, line in [
        ("Parquet to Avro", job("to-avro", parquet, file("avro", 'format = "avro"')), "{}"),
        ("Reading Avro", job("avro", file("avro"), DISCARD), "{}"),
        ("JSON from a pipe", job("in", 'type = "stdin"\nformat = "jsonl"', DISCARD), "cat ../events.jsonl | {}"),
        ("CSV from a pipe", job("csv", 'type = "stdin"\nformat = "csv"', DISCARD), "cat ../events.csv | {}"),
        ("Parquet to JSON in a pipe", job("out", parquet, 'type = "stdout"'), "{} | cat"),
        ("Parquet to Parquet on S3", job("put", parquet, file(bucket, 'format = "parquet"'), store.keys), "{}"),
        ("Reading Parquet from S3", job("get", file(bucket), DISCARD, store.keys), "{}"),
    ]:
        yield title, shell(line.format(f"wasmill run {path}"))
    for name, ending in (("CSV", "csv"), ("JSON", "jsonl"), ("Parquet", "parquet")):
        yield f"`schema` of {name}", shell(f"wasmill schema ../events.{ending}")


def state() -> Iterator[tuple[str, Usage]]:
    module = SAMPLES / "running-total.wasm"
    work = f'[operator.work]\ninput = "rows"\nkey-by = "user_id"\nmodule = "{module}"\nconfig.column = "cents"\n'
    path = job("totals", file("../events.parquet"), DISCARD, work=work)
    shell(f"wasmill run {path}")
    yield "`savepoint`", shell(f"wasmill savepoint {path} saved")
    yield "`run --from`, with nothing left to read", shell(f"wasmill run {path} --from saved --state-dir restored")
    yield "`state dump`", shell(f"wasmill state dump {path}")
    path = job("watching", file("../events.parquet", 'watch = true\nsettle = "0s"'), DISCARD, work=work)
    with running(path, "checkpoints.interval=200ms"):
        wait_until(lambda: stored_versions(path) == stored_versions(Path("totals.toml")))
        swap = f"wasmill swap {path} work {SAMPLES}/running-total-v2.wasm"
        yield "`swap --dry-run`, with a migration", shell(f"{swap} --dry-run")
        yield "`swap --shadow 100ms`", shell(f"{swap} --shadow 100ms")


def replay() -> Iterator[tuple[str, Usage]]:
    Path("bad.toml").write_text(f"""
        source.rows = {{ type = "file", path = "../events.csv", format = "lines" }}
        operator.work = {{ input = "rows", module = "{SAMPLES}/log-parser.wasm" }}
        sink.out = {{ input = "work", type = "discard" }}""")
    shell("! wasmill run bad.toml 2>/dev/null")
    call = next(Path(".wasmill/bad/failed-calls").iterdir())
    yield "`replay`", shell(f"! wasmill replay {call} 2>/dev/null")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--publish", action="store_true", help="also write the results into docs/performance.md")
    arguments = parser.parse_args()
    runs: dict[str, dict[int, list[Usage]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as top, s3.server(Path(top)) as store:
        for rows, turn in product(SIZES, range(arguments.rounds + 1)):
            (folder := Path(top, str(rows))).mkdir(exist_ok=True)
            for ending in ("csv", "jsonl", "parquet"):
                events.make(folder / f"events.{ending}", rows, arguments.seed)
            with tempfile.TemporaryDirectory(dir=folder) as scratch, chdir(scratch):
                for title, usage in chain(copies(store, f"{rows}-{turn}"), state(), replay()):
                    # The first turn compiles the modules, and lets the server set itself up.
                    runs[title][rows] += [usage] if turn else []
    table = Table("Milliseconds", *(f"{rows:,} rows" for rows in SIZES))
    for title, sizes in runs.items():
        table.add(title, *(spread(usage.seconds * 1000 for usage in sizes[rows]) for rows in SIZES))
    if arguments.publish:
        publish("interfaces", table.text)


if __name__ == "__main__":
    main()
