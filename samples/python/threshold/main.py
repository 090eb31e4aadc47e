"""Keeps the rows whose `column`, an int64 or a float64, is greater than `above`. Drops nulls."""

from dataclasses import dataclass

from wasmill import Setup


@dataclass
class Config:
    column: str
    above: int | float


@dataclass(slots=True)
class Reading:
    value: int | float | None


class Threshold:
    def __init__(self, setup: Setup) -> None:
        config = setup.config(Config)
        self.above = config.above
        setup.bind("value", config.column)
        # A retraction passes exactly when the row that it withdraws did.
        setup.takes_retractions()

    def process(self, row: Reading) -> bool:
        return row.value is not None and row.value > self.above
