"""Measures the Postgres source, sink and lookup, each beside Postgres's own tool for that work.

It needs `make build` and a machine that is doing nothing else. The server shares that machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benches.lib.arguments import parse_names
from benches.lib.paths import ROOT, WASMILL
from benches.lib.process import output_of, run_job, running, timed
from benches.lib.report import Table, publish, spread

SETTINGS = ["shared_buffers=512MB", "max_wal_size=16GB", "autovacuum=off"]
COLUMNS = "id bigint, customer bigint, amount numeric(12,2), placed timestamptz, note text"
TYPES = 'id = "int64", customer = "int64", amount = "decimal(12,2)", placed = "timestamp", note = "string"'
DISCARD = 'sink.out = { input = "rows", type = "discard" }'
ROWS_TO_A_TRANSACTION = 1000


@dataclass(frozen=True)
class Bench:
    url: str
    programs: Path
    folder: Path
    rows: int

    def psql(self, *commands: str) -> list[str | Path]:
        return [self.programs / "psql", self.url, "-XAtq", "--set=ON_ERROR_STOP=1", *(f"-c{it}" for it in commands)]

    def sql(self, *commands: str) -> str:
        return output_of(*self.psql("SET client_min_messages = error", *commands)).strip()

    def keys(self, table: str) -> str:
        return f'type = "postgres", url = "{self.url}", table = "{table}"'

    def file_source(self, name: str) -> str:
        return f'source.{name} = {{ type = "file", path = "{self.folder}/orders.csv", columns = {{ {TYPES} }} }}'

    def fill(self) -> None:
        self.sql(
            f"CREATE TABLE orders ({COLUMNS}, PRIMARY KEY (id))",
            f"""INSERT INTO orders SELECT g, g * 7919::bigint % {self.rows} + 1, g % 99991 / 100.0,
                timestamptz '2024-01-01Z' + g * interval '1 ms', md5(g::text) FROM generate_series(1, {self.rows}) g""",
            "VACUUM (FREEZE, ANALYZE) orders",
            f"\\copy orders TO '{self.folder}/orders.csv' (FORMAT csv, HEADER)",
            f"\\copy orders TO '{self.folder}/orders.txt'",
        )

    def drop_slots(self) -> None:
        while self.sql("SELECT count(*) FROM pg_replication_slots WHERE active") != "0":
            time.sleep(0.05)
        self.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")

    def until_read(self, job: str) -> float:
        """The seconds in which a job that never ends reads all the rows."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.toml")
            path.write_text(f"{job}\n{DISCARD}")
            began, read = time.perf_counter(), 0
            with running(path) as process:
                while read < self.rows:
                    if process.poll() is not None:
                        raise SystemExit("error: the job failed")
                    # Asking takes a core's time too, so it is done seldom until the end is near.
                    taken = time.perf_counter() - began
                    time.sleep(min(max(taken * (self.rows / read - 1) / 2, 0.02), 1) if read else 0.1)
                    answer = subprocess.run([WASMILL, "status", path, "--json"], capture_output=True, check=False)
                    read = json.loads(answer.stdout)["steps"][-1]["rows_in"] if answer.returncode == 0 else 0
                return time.perf_counter() - began


@contextmanager
def server(folder: Path, rows: int) -> Iterator[Bench]:
    command: list[str | Path] = [ROOT / "scripts/postgres", "server", *SETTINGS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        said = json.loads(process.stdout.readline() if process.stdout else "")
        yield Bench(said["url"], Path(said["programs"]), folder, rows)


# Each measure gives the seconds that the tool takes, and those that wasmill does.


def snapshot(bench: Bench, keys: str) -> tuple[float, float]:
    tool = timed(*bench.psql(f"\\copy orders TO '{os.devnull}'")).seconds
    job = f"source.rows = {{ {bench.keys('orders')}{keys} }}"
    ours = run_job(f"{job}\n{DISCARD}").seconds if "follow" in keys else bench.until_read(job)
    bench.drop_slots()
    return tool, ours


def changes(bench: Bench, keys: str) -> tuple[float, float]:
    step = ROWS_TO_A_TRANSACTION
    end = bench.sql(
        f"DROP TABLE IF EXISTS live; CREATE TABLE live ({COLUMNS}, PRIMARY KEY (id))",
        "DROP PUBLICATION IF EXISTS live; CREATE PUBLICATION live FOR TABLE live",
        *(f"SELECT FROM pg_create_logical_replication_slot('{name}', 'pgoutput')" for name in ("tool", "ours")),
        "SET synchronous_commit = off",
        f"""DO $$ BEGIN FOR n IN 1..{bench.rows} BY {step} LOOP
            INSERT INTO live SELECT * FROM orders WHERE id >= n AND id < n + {step}; COMMIT; END LOOP; END $$""",
        "CHECKPOINT",
        "SELECT pg_current_wal_flush_lsn()",
    )
    options = f"--start --slot=tool --endpos={end} --file={os.devnull} -F0 -oproto_version=1 -opublication_names=live"
    tool = timed(bench.programs / "pg_recvlogical", f"--dbname={bench.url}", *options.split()).seconds
    own = f'snapshot = false, slot = "ours", publication = "live"{keys}'
    ours = bench.until_read(f"source.rows = {{ {bench.keys('live')}, {own} }}")
    bench.drop_slots()
    return tool, ours


def sink(bench: Bench, upserts: bool, interval: str = "10s") -> tuple[float, float]:
    def filling(write: Callable[[], float]) -> float:
        key = ", PRIMARY KEY (id)" if upserts else ""
        bench.sql(f"DROP TABLE IF EXISTS copies; CREATE TABLE copies ({COLUMNS}{key})", "CHECKPOINT")
        seconds = write()
        if bench.sql("SELECT count(*) FROM copies") != str(bench.rows):
            raise SystemExit("error: the table has another number of rows")
        return seconds

    steps = bench.file_source("rows")
    if upserts:
        greatest = ", ".join(f'{name} = "max({name})"' for name in ("customer", "amount", "placed", "note"))
        aggregate = f'aggregate.rows = {{ input = "read", key-by = ["id"], aggregate = {{ {greatest} }} }}'
        steps = f"{bench.file_source('read')}\n{aggregate}"
    steps += f'\ncheckpoints.interval = "{interval}"'
    tool = filling(lambda: timed(*bench.psql(f"\\copy copies FROM '{bench.folder}/orders.txt'")).seconds)
    return tool, filling(lambda: run_job(f'{steps}\nsink.out = {{ input = "rows", {bench.keys("copies")} }}').seconds)


def lookups(bench: Bench) -> tuple[float, float]:
    """Every key is another, and the tool probes the index for each too."""
    join = "SELECT b.note FROM orders a JOIN orders b ON b.id = a.customer"
    settings = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off"
    tool = timed(*bench.psql(settings, f"\\copy ({join}) TO '{os.devnull}'")).seconds
    own = 'input = "read", on = { customer = "id" }, columns = ["note"], prefix = "other_"'
    job = f"{bench.file_source('read')}\nlookup.rows = {{ {bench.keys('orders')}, {own} }}\n{DISCARD}"
    return tool, run_job(job).seconds


MEASURES: dict[str, list[tuple[str, str, Callable[[Bench], tuple[float, float]]]]] = {
    "snapshot": [
        ("Snapshot, `follow = false`", "`COPY TO`", partial(snapshot, keys=", follow = false")),
        ("Snapshot, `upsert = true`", "`COPY TO`", partial(snapshot, keys=", upsert = true")),
        ("Snapshot, with the table stored", "`COPY TO`", partial(snapshot, keys="")),
    ],
    "changes": [
        ("Changes, `upsert = true`", "`pg_recvlogical`", partial(changes, keys=", upsert = true")),
        ("Changes, with the table stored", "`pg_recvlogical`", partial(changes, keys="")),
    ],
    "sink": [
        ("Sink, inserts from CSV", "`COPY FROM`", partial(sink, upserts=False)),
        ("The same, a checkpoint every 200 ms", "`COPY FROM`", partial(sink, upserts=False, interval="200ms")),
        ("Sink, upserts from CSV and an aggregate", "`COPY FROM`, with the key", partial(sink, upserts=True)),
    ],
    "lookups": [("Lookups, no key twice", "A join by the index", lookups)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="the size of the table")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--publish", action="store_true", help="rewrite the table in docs/performance.md")
    options = parse_names(parser, MEASURES)
    if options.publish and set(options.names) != set(MEASURES):
        parser.error("--publish needs every measure")
    with tempfile.TemporaryDirectory(prefix="wasmill-bench-") as folder, server(Path(folder), options.rows) as bench:
        bench.fill()
        version = bench.sql("SHOW server_version").split()[0]
        unit = "thousand rows a second"
        table = Table(f"{options.rows:,} rows, Postgres {version}", f"wasmill, {unit}", "Beside", "Its rate", "Share")
        for what, tool, measure in (case for name in options.names for case in MEASURES[name]):
            runs = [measure(bench) for _ in range(options.runs)]
            theirs, ours = (spread(options.rows / run[side] / 1000 for run in runs) for side in (0, 1))
            table.add(what, ours, tool, theirs, f"{statistics.median(run[0] / run[1] for run in runs):.0%}")
    if options.publish:
        publish("postgres", table.text)


if __name__ == "__main__":
    main()
