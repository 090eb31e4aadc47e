"""Several inputs, broadcast state and a time to live."""

from dataclasses import dataclass
from datetime import timedelta

from wasmill import BroadcastMap, Setup, on_input


@dataclass
class Price:
    item: str
    price: int | None


@dataclass
class Stock:
    count: int = 0


@dataclass
class Order:
    item: str
    count: int


@dataclass
class Bill:
    cost: int | None
    left: int


class Lookup:
    def __init__(self, setup: Setup) -> None:
        setup.state(ttl=timedelta(hours=1))
        self.prices = BroadcastMap[str, int](setup, "prices")

    @on_input("prices")
    def set_price(self, row: Price) -> None:
        if row.price is None:
            self.prices.discard(row.item)
        else:
            self.prices[row.item] = row.price

    @on_input("stock")
    def restock(self, delivery: Stock, stock: Stock) -> None:
        stock.count += delivery.count

    @on_input("orders")
    def sell(self, order: Order, stock: Stock) -> Bill:
        stock.count -= order.count
        price = self.prices.get(order.item)
        return Bill(None if price is None else order.count * price, stock.count)
