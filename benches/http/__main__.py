"""Measures HTTP: lookups against concurrency over latency, and the rates of the source and the sink.

It needs `make build` and a machine that is doing nothing else.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benches.http import peers
from benches.lib.arguments import parse_names
from benches.lib.process import command, cpu_seconds, run_job, running, wait_until
from benches.lib.report import Table, publish, spread

# Milliseconds of latency, and requests at once.
LOOKUPS = ((5, 8), (5, 32), (20, 32), (20, 256), (100, 32), (100, 512))
# Rows to a request, clients, and `checkpoint-every`.
SOURCES = ((1, 256, "100ms"), (1, 256, "0s"), (1000, 32, "100ms"), (1000, 32, "0s"))
# Rows to a request, and the rows of a run for each second that it is to last.
SINKS = ((1, 20_000), (1000, 1_000_000))


def lookup_run(folder: Path, latency_ms: int, concurrency: int, seconds: float) -> tuple[float, float, float]:
    """Lookups a second from the first request to the last answer, and the service's own mean latency and load."""
    rows = int(seconds * concurrency * 1000 / latency_ms)
    keys = folder / "keys.csv"
    keys.write_text("id\n" + "".join(f"{number}\n" for number in range(rows)))
    with peers.Service(latency_ms / 1000) as service:
        run_job(f"""
            parallelism = 1
            source.keys = {{ type = "file", path = "{keys}", columns.id = "int64" }}
            sink.out = {{ input = "risk", type = "discard" }}
            [lookup.risk]
            input = "keys"
            type = "http"
            url = "{service.url}/{{id}}"
            columns.risk = "int64"
            concurrency = {concurrency}
        """)
    if service.requests != rows:
        raise SystemExit(f"error: {rows} keys made {service.requests} requests")
    return rows / service.seconds, service.held_seconds / rows, service.load


def lookups(folder: Path, options: argparse.Namespace) -> str:
    table = Table("Latency", "Concurrency", "Lookups a second", "Of concurrency over latency", "The service's core")
    for latency_ms, concurrency in LOOKUPS:
        runs = [lookup_run(folder, latency_ms, concurrency, options.seconds) for _ in range(options.rounds)]
        rates, latencies, loads = zip(*runs)
        table.add(
            f"{1000 * statistics.median(latencies):.1f} ms",
            str(concurrency),
            spread(rates),
            spread((100 * rate * latency / concurrency for rate, latency, _ in runs), "%"),
            f"{100 * statistics.median(loads):.0f} %",
        )
    return table.text


def source_run(folder: Path, rows: int, clients: int, every: str, seconds: float) -> tuple[float, float, float]:
    """Acknowledged rows a second, rows for each CPU-second of the job, and the median wait for an answer."""
    job, port = Path(tempfile.mkdtemp(dir=folder), "job.toml"), peers.free_port()
    job.write_text(f"""
        parallelism = 1
        sink.out = {{ input = "bids", type = "file", path = "out" }}
        [source.bids]
        type = "http"
        listen = "127.0.0.1:{port}"
        columns = {{ auction = "int64", bidder = "int64", price = "int64", channel = "string" }}
        checkpoint-every = "{every}"
    """)
    body = "".join(f'{{"auction":{n},"bidder":{n * 7},"price":{n * 131},"channel":"web"}}\n' for n in range(rows))
    with running(job) as process:
        wait_until(lambda: any(job.parent.rglob("control.json")), 0.05)
        wait_until(lambda: command("status", job)["state"] == "running", 0.05)
        before = cpu_seconds(process.pid)
        waits, took = peers.post(port, body.encode(), clients, seconds)
        used, acknowledged = cpu_seconds(process.pid) - before, len(waits) * rows
        if (taken := command("status", job)["steps"][0]["rows_out"]) != acknowledged:
            raise SystemExit(f"error: {acknowledged} rows were acknowledged, and {taken} taken")
    return acknowledged / took, acknowledged / max(used, 0.01), statistics.median(waits)


def sink_run(rows: int, events: int) -> tuple[float, float]:
    """Delivered rows a second, and rows for each CPU-second of the job."""
    with peers.Service(0) as service:
        usage = run_job(f"""
            parallelism = 1
            source.bids = {{ type = "bids", events = {events} }}
            [sink.out]
            input = "bids"
            select = ["auction", "bidder", "price"]
            type = "http"
            url = "{service.url}"
            concurrency = 32
            batch = {rows}
        """)
    if service.objects != events:
        raise SystemExit(f"error: {service.objects} of {events} rows were delivered")
    return events / service.seconds, events / usage.cpu_seconds


def rates(folder: Path, options: argparse.Namespace) -> str:
    table = Table("Step", "Rows to a request", "Rows a second", "Rows a CPU-second", "Median answer")
    for rows, clients, every in SOURCES:
        runs = [source_run(folder, rows, clients, every, options.seconds) for _ in range(options.rounds)]
        each, per_cpu, waits = zip(*runs)
        figures = (spread((rate / 1000 for rate in side), "k") for side in (each, per_cpu))
        name = f"Source, {clients} clients, `checkpoint-every` {every}"
        table.add(name, str(rows), *figures, spread((1000 * wait for wait in waits), "ms"))
    for rows, events in SINKS:
        sides = zip(*(sink_run(rows, int(events * options.seconds)) for _ in range(options.rounds)))
        table.add("Sink, `concurrency` 32", str(rows), *(spread((rate / 1000 for rate in it), "k") for it in sides))
    return table.text


def main() -> None:
    measures = {"lookups": lookups, "rates": rates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="about how long each run lasts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--publish", action="store_true", help="rewrite the tables in docs/performance.md")
    options = parse_names(parser, measures)
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            table = measures[name](Path(folder), options)
        if options.publish:
            publish(f"http-{name}", table)


if __name__ == "__main__":
    main()
