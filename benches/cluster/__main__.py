"""Measures a cluster on one real broker and S3 server: against Kafka Streams, its takeovers, and its costs.

It needs `make build samples`, `scripts/build-guests benches`, a JDK, Maven and a machine that is doing nothing else.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from benches.lib import s3
from benches.lib.kafka import Cluster, java
from benches.lib.paths import ROOT, TOOLS, WASMILL
from benches.lib.process import MIB, Usage, cpu_seconds, run_job, timed, wait_until
from benches.lib.report import publish, spread

PARTITIONS = 4
SESSION_SECONDS = 6
COUNTER = ROOT / "target/bench-guests/running-count.wasm"

# Times are numbers, since parsing them as text would cost the peer more than the rest of its work.
FILL = """
source.rows = {{ type = "file", path = "{path}", format = "lines" }}
sink.out = {{ input = "rows", type = "kafka", brokers = "{brokers}", topic = "in", format = "raw", delivery = "at-least-once" }}
"""
TOPIC = """
[source.bids]
type = "kafka"
brokers = "{brokers}"
topic = "in"
end = "latest"
columns = {{ auction = "int64", bidder = "int64", price = "int64", ts = {{ type = "timestamp", unit = "ms" }} }}
"""
SINK = """
[sink.out]
input = "work"
type = "kafka"
brokers = "{brokers}"
topic = "{topic}"
"""
COUNT = f"""
[operator.work]
input = "bids"
key-by = "bidder"
module = "{COUNTER}"
select = ["bidder", "value"]
"""
WINDOWS = """event-time.column = "ts"

[window.work]
input = "bids"
key-by = "auction"
tumble = "10s"
aggregate.bids = "count"
select = ["auction", "window_start", "bids"]
"""
GENERATOR = '[source.bids]\ntype = "bids"\n'
DISCARD = '[sink.out]\ninput = "work"\ntype = "discard"\n'
JOBS = {
    "count": ("Running count, 1 million keys", COUNT, "bidder"),
    "windows": ("Counts in windows", WINDOWS, "auction"),
}


@dataclass(frozen=True)
class Site:
    kafka: Cluster
    store: s3.Store
    folder: Path
    numbers: Iterator[int]

    def job(self, parallelism: int, steps: str) -> Path:
        """A job file with a prefix, a store and a folder of its own."""
        name = f"job-{next(self.numbers)}"
        (self.folder / name).mkdir()
        path = self.folder / name / f"{name}.toml"
        path.write_text(f"""
            parallelism = {parallelism}
            cluster = {{ brokers = "{self.kafka.brokers}", session-timeout = "{SESSION_SECONDS}s" }}
            checkpoints = {{ store = "s3://{self.store.bucket}/{name}", interval = "1s" }}
            {self.store.keys}
            {steps}""")
        return path


@dataclass(frozen=True)
class Worker:
    job: Path
    folder: Path
    process: subprocess.Popen[bytes]

    def get(self, route: str) -> str:
        endpoint = json.loads((self.folder / "control.json").read_text())
        request = urllib.request.Request(
            endpoint["url"] + route, headers={"Authorization": f"Bearer {endpoint['token']}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return str(answer.read().decode())

    def status(self) -> Any:
        return json.loads(self.get("/v1/status"))

    def tasks(self) -> Any:
        return self.status()["cluster"]["tasks"]

    def owns(self, task: Any) -> bool:
        return str(task["worker"]).endswith(f":{self.process.pid}")

    def metric(self, name: str) -> float:
        return float(self.get("/metrics").split(f"\nwasmill_{name} ")[1].split()[0])

    def wait_for_commits(self, commits: int) -> None:
        before = self.tasks()
        wait_until(
            lambda: all(now["checkpoint"] >= then["checkpoint"] + commits for now, then in zip(self.tasks(), before))
        )


@contextmanager
def worker(job: Path, *settings: str) -> Iterator[Worker]:
    folder = Path(tempfile.mkdtemp(dir=job.parent))
    command = [str(WASMILL), "run", str(job), "--quiet", f"--state-dir={folder}", *(f"--set={it}" for it in settings)]
    with subprocess.Popen(command) as process:
        try:
            wait_until((folder / "control.json").exists, 0.02)
            yield Worker(job, folder, process)
        finally:
            process.terminate()


def install_peer() -> str:
    """Gives the peer's class path."""
    sources = ROOT / "benches/cluster"
    jars = TOOLS / f"streams-{zlib.crc32((sources / 'pom.xml').read_bytes())}"
    if not jars.is_dir():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
        options = ["--quiet", "--batch-mode", "--strict-checksums", f"-DoutputDirectory={jars}.unfinished"]
        subprocess.run(["mvn", *options, "--file", sources / "pom.xml", goal], check=True)
        Path(f"{jars}.unfinished").rename(jars)
    classes = ROOT / "target/streams-peer"
    checks = ["-proc:none", "-Xlint:all,-classfile,-path", "-Werror"]
    subprocess.run(["javac", *checks, "-cp", f"{jars}/*", "-d", classes, sources / "Peer.java"], check=True)
    return f"{classes}:{jars}/*"


def run_peer(site: Site, class_path: str, name: str, topic: str, messages: int) -> Usage:
    options = ["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    arguments = [site.kafka.brokers, name, topic, str(messages), str(site.folder / topic)]
    printed = subprocess.run(
        ["java", *options, "-cp", class_path, "Peer", *arguments], check=True, stdout=subprocess.PIPE
    )
    seconds, cpu_seconds = map(float, printed.stdout.split())
    return Usage(seconds, cpu_seconds, 0)


def result(site: Site, name: str, topic: str) -> Any:
    """What a job has committed. Of the rows for one window, the last counts."""
    if name == "count":
        return site.kafka.digest(topic)
    rows = (
        json.loads(message[4])
        for message in site.kafka.ask("read", topic=topic, isolation="read_committed", settled=True)
    )
    return {(row["auction"], datetime.fromisoformat(row["window_start"])): row["bids"] for row in rows}


def fill(site: Site, messages: int) -> None:
    """A million bidders, and a thousand auctions at a time, at 10,000 bids a second of event time."""
    path = site.folder / "bids.jsonl"
    with path.open("w") as file:
        for n in range(messages):
            scattered = n * 2_654_435_761
            auction, bidder, price = n // 1000 + scattered % 997, scattered % 999_983, scattered % 9973
            file.write(
                f'{{"auction":{auction},"bidder":{bidder},"price":{price},"ts":{1_700_000_000_000 + n // 10}}}\n'
            )
    site.kafka.ask("create-topic", topic="in", partitions=PARTITIONS)
    run_job(FILL.format(path=path, brokers=site.kafka.brokers))


def throughput(site: Site, options: argparse.Namespace) -> str:
    class_path, brokers, messages = install_peer(), site.kafka.brokers, options.messages
    fill(site, messages)
    lines = [
        "| Job | wasmill, k messages a second | Kafka Streams | Ratio | wasmill, CPU a message | Kafka Streams |",
        "|---" * 6 + "|",
    ]
    for name, (title, work, key) in JOBS.items():
        pairs = []
        for round_number in range(options.rounds):
            topics = [f"{engine}-{name}-{round_number}" for engine in ("own", "peer")]
            for topic in topics:
                site.kafka.ask("create-topic", topic=topic, partitions=PARTITIONS)
            sink = SINK.format(brokers=brokers, topic=topics[0]) + f'key = "{key}"'
            peer = run_peer(site, class_path, name, topics[1], messages)
            own = timed(WASMILL, "run", site.job(PARTITIONS, TOPIC.format(brokers=brokers) + work + sink), "--quiet")
            pairs.append((own, peer))
            if round_number == 0 and result(site, name, topics[0]) != result(site, name, topics[1]):
                raise SystemExit(f"error: the engines disagree on {name}")
        rates = [spread((messages / pair[side].seconds / 1000 for pair in pairs), "k") for side in (0, 1)]
        costs = [spread((pair[side].cpu_seconds / messages * 1e6 for pair in pairs), "µs") for side in (0, 1)]
        ratio = spread((peer.seconds / own.seconds for own, peer in pairs), "×")
        lines.append(f"| {' | '.join([title, *rates, ratio, *costs])} |")
    return "\n".join(lines)


def take_over(job: Path, standby: bool) -> list[float]:
    """Kills a worker, and gives the seconds until all its tasks ran again, and the figures of their restores."""
    slowly = "source.bids.rate=20000"
    with worker(job, slowly) as first, ExitStack() as stack:
        first.wait_for_commits(3)
        second = stack.enter_context(worker(job, slowly, f"cluster.standby={str(standby).lower()}"))
        wait_until(lambda: any(map(second.owns, second.tasks())))
        second.wait_for_commits(6)
        before = second.tasks()
        moving = [index for index, task in enumerate(before) if first.owns(task)]
        first.process.kill()
        start = time.perf_counter()

        def has_moved(tasks: Any) -> bool:
            return all(second.owns(tasks[it]) and tasks[it]["restore"] != before[it]["restore"] for it in moving)

        wait_until(lambda: has_moved(second.tasks()), 0.02)
        seconds, tasks = time.perf_counter() - start, second.tasks()
        restores = [tasks[index]["restore"] for index in moving]
        read = [sum(restore[source] for restore in restores) / MIB for source in ("store_bytes", "standby_bytes")]
        return [seconds, max(restore["seconds"] for restore in restores), *read]


def takeover(site: Site, options: argparse.Namespace) -> str:
    job = site.job(PARTITIONS, GENERATOR + COUNT.replace('key-by = "bidder"', 'key-by = ["bidder", "price"]') + DISCARD)
    with worker(job, "source.bids.rate=500000") as filler:
        wait_until(lambda: filler.status()["steps"][0]["rows_in"] > options.keys)
    runs: dict[bool, list[list[float]]] = {False: [], True: []}
    for _ in range(options.rounds):
        for standby, own in runs.items():
            own.append(take_over(job, standby))
    lines = [
        "| Successor | From the kill | From the claim | Read from the store | From its own copies |",
        "|---" * 5 + "|",
    ]
    for standby, own in runs.items():
        cells = [spread(column, unit) for column, unit in zip(zip(*own), ("s", "s", "MiB", "MiB"))]
        lines.append(f"| {'A standby' if standby else 'No standby'} | {' | '.join(cells)} |")
    return "\n".join(lines)


def cost(site: Site, parallelism: int, rate: int) -> str:
    job = site.job(parallelism, GENERATOR + WINDOWS + DISCARD)
    with worker(job, f"source.bids.rate={rate}") as only:
        process = Path(f"/proc/{only.process.pid}")

        def reading() -> list[float]:
            logs = [
                (site.folder / "broker/logs").glob(f"wasmill.{job.stem}.*.{kind}-*/*.log")
                for kind in ("to.work", "tasks")
            ]
            commits = [only.metric(name) for name in ("checkpoints_completed_total", "checkpoint_seconds_total")]
            return [
                time.perf_counter(),
                cpu_seconds(only.process.pid),
                *commits,
                *(sum(it.stat().st_size for it in log) for log in logs),
            ]

        only.wait_for_commits(4)
        before = reading()
        only.wait_for_commits(10)
        seconds, cpu, commits, committing, shuffled, pointed = (now - then for now, then in zip(reading(), before))
        resident_mib = int((process / "status").read_text().split("VmRSS:")[1].split()[0]) / 1024
        threads, tasks = len(list((process / "task").iterdir())), 2 * parallelism
        sockets = sum(os.path.realpath(it).count("socket:") for it in (process / "fd").iterdir())
    cells = [
        f"{tasks} | {rate:,} | {commits / seconds:.0f} | {committing / commits * 1000:.0f} ms | {cpu / seconds * 100:.0f}%",
        f"{resident_mib:.0f} MiB | {threads} | {sockets} | {shuffled / seconds / 1024:,.0f} KiB | {pointed / commits:.0f} bytes",
    ]
    return f"| {' | '.join(cells)} |"


def costs(site: Site, _: argparse.Namespace) -> str:
    titles = "Tasks | Rows a second | Commits a second | A commit takes | Of a core | Memory | Threads | Sockets"
    rows = [cost(site, parallelism, rate) for parallelism, rate in ((4, 1000), (16, 1000), (4, 200_000))]
    return "\n".join([f"| {titles} | Shuffled a second | A pointer |", "|---" * 10 + "|", *rows])


PARTS: dict[str, Callable[[Site, argparse.Namespace], str]] = {
    "streams": throughput,
    "takeover": takeover,
    "costs": costs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--messages", type=int, default=8_000_000)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--publish", action="store_true", help="rewrite the tables in docs/performance.md")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(s3.server(folder))
        addresses = stack.enter_context(java("broker", "--dir", str(folder / "broker")))
        kafka = Cluster(json.loads(addresses)["PLAINTEXT"], int(stack.enter_context(java("clients")).split(":")[1]))
        site = Site(kafka, store, folder, count())
        # The first commits wait for both servers to set themselves up.
        timed(WASMILL, "run", site.job(PARTITIONS, GENERATOR + "events = 1000\n" + COUNT + DISCARD), "--quiet")
        for name in options.parts or PARTS:
            table = PARTS[name](site, options)
            print(table, end="\n\n", flush=True)
            if options.publish:
                publish(f"cluster-{name}", table)


if __name__ == "__main__":
    main()
