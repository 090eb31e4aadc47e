"""Adds to each order what its customer has spent so far, and whether that is over budget."""

from dataclasses import dataclass

from wasmill import Setup


@dataclass
class Config:
    """The step's `config` in job.toml."""

    budget: int


@dataclass(slots=True)
class Order:
    """The columns that the operator reads. Add `| None` to a field to accept nulls."""

    amount: int


@dataclass(slots=True)
class Account:
    """What wasmill stores for each key."""

    spent: int = 0


@dataclass(slots=True)
class Spent:
    """The columns that the operator adds."""

    spent: int
    over_budget: bool


class Spending:
    def __init__(self, setup: Setup) -> None:
        self.budget = setup.config(Config).budget

    def process(self, order: Order, account: Account) -> Spent:
        account.spent += order.amount
        return Spent(account.spent, account.spent > self.budget)
