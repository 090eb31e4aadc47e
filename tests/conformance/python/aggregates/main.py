"""The aggregates of the conformance suite."""

from dataclasses import dataclass, replace

from wasmill import Setup


@dataclass
class Reading:
    value: int | None


@dataclass
class Extremes:
    count: int = 0
    least: int = 0
    greatest: int = 0


@dataclass
class Result:
    count: int
    spread: int | None


class Spread:
    def add(self, extremes: Extremes, row: Reading) -> None:
        if row.value == 13:
            raise ValueError("unlucky")
        if row.value is not None:
            self.merge(extremes, Extremes(1, row.value, row.value))

    def merge(self, extremes: Extremes, other: Extremes) -> None:
        if other.count:
            extremes.least = min(extremes.least, other.least) if extremes.count else other.least
            extremes.greatest = max(extremes.greatest, other.greatest) if extremes.count else other.greatest
            extremes.count += other.count

    def finish(self, extremes: Extremes) -> Result:
        return Result(extremes.count, extremes.greatest - extremes.least if extremes.count else None)


def from_first_version(old: Extremes) -> Extremes:
    return replace(old, count=old.count + 100)


def choose(setup: Setup) -> Spread:
    if setup.config(dict)["case"] == "spread-v2":
        setup.state(version=2, migrates={1: from_first_version})
    return Spread()
