"""The sample `threshold`, on the column API."""

from dataclasses import dataclass

from wasmill import Setup


@dataclass
class Config:
    column: str
    above: int | float


@dataclass
class Readings:
    values: list[int | float | None]


class Filter:
    def __init__(self, setup: Setup) -> None:
        config = setup.config(Config)
        self.above = config.above
        setup.bind("values", config.column)
        setup.takes_retractions()

    def process_columns(self, readings: Readings) -> list[bool]:
        above = self.above
        return [value is not None and value > above for value in readings.values]
