"""The sample `running-total`, on the column API."""

from dataclasses import dataclass

from wasmill import Setup


@dataclass
class Config:
    column: str


@dataclass
class Amounts:
    amounts: list[int | None]


@dataclass
class Totalled:
    count: list[int]
    total: list[int]
    version: list[int]


@dataclass(slots=True)
class Totals:
    count: int = 0
    total: int = 0


class RunningTotal:
    def __init__(self, setup: Setup) -> None:
        setup.bind("amounts", setup.config(Config).column)
        setup.order_matters()

    def process_columns(self, columns: Amounts, states: list[Totals]) -> Totalled:
        counts, totals = [], []
        for amount, state in zip(columns.amounts, states, strict=True):
            state.count += 1
            state.total += amount or 0
            counts.append(state.count)
            totals.append(state.total)
        return Totalled(counts, totals, [1] * len(counts))
