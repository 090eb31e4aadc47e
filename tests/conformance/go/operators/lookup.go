package main

import "wasmill"

type Price struct {
	Item  string
	Price wasmill.Null[int64]
}

type Delivery struct{ Count int64 }

type Purchase struct {
	Item  string
	Count int64
}

type Receipt struct {
	Cost wasmill.Null[int64]
	Left int64
}

func lookup(s *wasmill.Setup) error {
	out := wasmill.NewOutput[Receipt](s)
	stock := wasmill.NewValue[int64](s, "state", wasmill.TTL(wasmill.Hour, wasmill.ProcessingTime))
	prices := wasmill.NewBroadcastMap[string, int64](s, "prices")

	wasmill.OnInput(s, "prices", func(_ *wasmill.Context, row Price) error {
		if row.Price.Valid {
			prices.Set(row.Item, row.Price.V)
		} else {
			prices.Delete(row.Item)
		}
		return nil
	})
	wasmill.OnInput(s, "stock", func(_ *wasmill.Context, row Delivery) error {
		*stock.Get() += row.Count
		return nil
	})
	wasmill.OnInput(s, "orders", func(_ *wasmill.Context, row Purchase) error {
		*stock.Get() -= row.Count
		price, found := prices.Get(row.Item)
		out.Emit(Receipt{wasmill.Null[int64]{V: row.Count * price, Valid: found}, *stock.Get()})
		return nil
	})
	return nil
}
