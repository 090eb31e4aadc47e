package main

import (
	"fmt"
	"strconv"

	"wasmill"
)

type LedgerConfig struct {
	Case, Label string
	Big         int64
}

type Order struct {
	Op     string
	Name   wasmill.Null[string]
	Amount wasmill.Null[int64]
}

type Answer struct {
	Item   wasmill.Null[string]
	Result wasmill.Null[int64]
}

type Audit struct{ Balance int64 }

func result(value int64, valid bool) Answer {
	return Answer{Result: wasmill.Null[int64]{V: value, Valid: valid}}
}

func ledger(s *wasmill.Setup) error {
	var config LedgerConfig
	if err := s.Config(&config); err != nil {
		return err
	}
	out, audit := wasmill.NewOutput[Answer](s), wasmill.NewSideOutput[Audit](s, "audit", wasmill.KeepKey())
	state, items := wasmill.NewValue[int64](s, "state"), wasmill.NewMap[string, int64](s, "items")
	key, adds := wasmill.ReadKey[string](s, 0), wasmill.NewCounter(s, "adds")

	wasmill.OnRow(s, func(_ *wasmill.Context, row Order) error {
		balance, name, amount := state.Get(), row.Name.V, row.Amount.V
		switch row.Op {
		case "add":
			*balance += amount
			adds.Add(1)
			out.Emit(result(*balance, true))
		case "put":
			items.Set(name, amount)
		case "remove":
			items.Delete(name)
		case "clear":
			items.Clear()
		case "get":
			out.Emit(result(items.Get(name)))
		case "list":
			for item, value := range items.Range(wasmill.Keys[string]{From: row.Name}) {
				out.Emit(Answer{wasmill.Some(item), wasmill.Some(value)})
			}
		case "before":
			for item, value := range items.Range(wasmill.Keys[string]{Before: row.Name, Reverse: true}) {
				if amount--; amount < 0 {
					break
				}
				out.Emit(Answer{wasmill.Some(item), wasmill.Some(value)})
			}
		case "fill":
			for n := range amount {
				items.Set(strconv.FormatInt(n, 10), n)
			}
		case "sum":
			var sum int64
			for _, value := range items.All() {
				sum += value
			}
			out.Emit(result(sum, true))
		case "config":
			out.Emit(Answer{wasmill.Some(config.Label + ":" + key.Get()), wasmill.Some(config.Big)})
		case "audit":
			wasmill.SetGauge("balance", float64(*balance))
			wasmill.Logf(wasmill.LevelWarn, "audit of %s", key.Get())
			audit.Emit(Audit{*balance})
		case "fail", "crash":
			*balance += amount
			items.Set(name, *balance)
			out.Emit(result(*balance, true))
			if row.Op == "crash" {
				panic("crashed " + name)
			}
			return fmt.Errorf("refused %s", name)
		default:
			return fmt.Errorf("there is no op %q", row.Op)
		}
		return nil
	})
	return nil
}

type Account struct{ Balance, Adds int64 }

func ledgerV2(s *wasmill.Setup) error {
	if err := s.Config(new(LedgerConfig)); err != nil {
		return err
	}
	out := wasmill.NewOutput[Answer](s)
	wasmill.NewSideOutput[Audit](s, "audit", wasmill.KeepKey())
	state := wasmill.NewValue[Account](s, "state", wasmill.Version(2),
		wasmill.Migrates(1, func(balance int64) (Account, error) { return Account{Balance: 100 * balance}, nil }))
	items := wasmill.NewMap[string, float64](s, "items", wasmill.Version(2),
		wasmill.Migrates(1, func(value int64) (float64, error) { return float64(value) / 2, nil }))

	wasmill.OnRow(s, func(_ *wasmill.Context, row Order) error {
		switch account := state.Get(); row.Op {
		case "add":
			*account = Account{account.Balance + row.Amount.V, account.Adds + 1}
			out.Emit(result(account.Balance, true))
		case "adds":
			out.Emit(result(account.Adds, true))
		case "get":
			value, found := items.Get(row.Name.V)
			out.Emit(result(int64(10*value), found))
		default:
			return fmt.Errorf("there is no op %q", row.Op)
		}
		return nil
	})
	return nil
}
