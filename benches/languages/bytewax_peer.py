"""The jobs of this folder on Bytewax, with one worker. Prints what it did and the time that took, as JSON.

Everything is in Bytewax's favour: the bids are in memory as tuples with their keys already strings, batches are large,
and there is no recovery store.
"""

import argparse
import importlib
import json
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

BATCH_ROWS = 8192
ABOVE = 5000

Bid = tuple[str, int]
Totals = tuple[int, int]

# Only the benchmark installs Bytewax, so the type checker does not see it.
dataflow, inputs, operators, outputs, testing = (
    importlib.import_module(f"bytewax.{name}") for name in ("dataflow", "inputs", "operators", "outputs", "testing")
)


def total_one(totals: Totals | None, price: int) -> tuple[Totals, tuple[int, int, int]]:
    count, total = totals or (0, 0)
    count += 1
    total += price
    return (count, total), (count, total, 1)


class TotalBatch(operators.StatefulBatchLogic):  # type: ignore[misc,name-defined]
    def __init__(self, totals: Totals | None) -> None:
        self.totals = totals or (0, 0)

    def on_batch(self, prices: list[int]) -> tuple[list[tuple[int, int, int]], bool]:
        (count, total), rows = self.totals, []
        for price in prices:
            count += 1
            total += price
            rows.append((count, total, 1))
        self.totals = count, total
        return rows, False

    def snapshot(self) -> Totals:
        return self.totals


def work(job: str, api: str, bids: Any) -> Any:
    if (job, api) == ("stateless", "rows"):
        return operators.filter("work", bids, lambda bid: bid[1] > ABOVE)
    if job == "stateless":
        return operators.flat_map_batch("work", bids, lambda batch: [bid for bid in batch if bid[1] > ABOVE])
    if api == "rows":
        return operators.stateful_map("work", bids, total_one)
    return operators.stateful_batch("work", bids, TotalBatch)


def run(job: str, api: str, batches: Iterator[list[Bid]], kept: list[Any] | None) -> None:
    class Reader(inputs.StatelessSourcePartition):  # type: ignore[misc,name-defined]
        def next_batch(self) -> list[Bid]:
            return next(batches)

    class Source(inputs.DynamicSource):  # type: ignore[misc,name-defined]
        def build(self, *_: object) -> Reader:
            return Reader()

    class Writer(outputs.StatelessSinkPartition):  # type: ignore[misc,name-defined]
        def write_batch(self, rows: list[Any]) -> None:
            if kept is not None:
                kept.extend(rows)

    class Sink(outputs.DynamicSink):  # type: ignore[misc,name-defined]
        def build(self, *_: object) -> Writer:
            return Writer()

    flow = dataflow.Dataflow("peer")
    operators.output("out", work(job, api, operators.input("bids", flow, Source())), Sink())
    testing.run_main(flow)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["stateless", "keyed"])
    parser.add_argument("api", choices=["rows", "columns"])
    parser.add_argument("bids", type=Path, help="a JSON list of [auction, price]")
    parser.add_argument("--seconds", type=float, help="go round the bids this long; default: once, and sum the output")
    arguments = parser.parse_args()
    bids = [(str(auction), price) for auction, price in json.loads(arguments.bids.read_text())]
    batches = [bids[start : start + BATCH_ROWS] for start in range(0, len(bids), BATCH_ROWS)]
    if arguments.seconds is None:
        kept: list[Any] = []
        run(arguments.job, arguments.api, iter(batches), kept)
        print(json.dumps([len(kept), sum(row[1] if arguments.job == "keyed" else row for _, row in kept)]))
        return

    rows, start, cpu_start = 0, time.perf_counter(), time.process_time()

    def for_a_while() -> Iterator[list[Bid]]:
        nonlocal rows
        for batch in cycle(batches):
            if time.perf_counter() - start > arguments.seconds:
                return
            rows += len(batch)
            yield batch

    run(arguments.job, arguments.api, for_a_while(), None)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    print(json.dumps({"rows": rows, "seconds": seconds, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    main()
