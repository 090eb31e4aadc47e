package main

import (
	"slices"

	"wasmill"
)

type Home struct {
	Lat wasmill.Null[float64]
	OK  wasmill.Null[bool]
}

type Person struct {
	Name   wasmill.Null[string]
	BornOn wasmill.Null[wasmill.Date] `wasmill:"born on"`
	Home   wasmill.Null[Home]
}

type Item struct {
	Qty   wasmill.Null[int64]
	Price wasmill.Null[wasmill.Decimal] `decimal:"10,2"`
	At    wasmill.Null[wasmill.Timestamp]
	Raw   wasmill.Null[[]byte]
	Extra wasmill.Null[wasmill.JSON]
	Odd   wasmill.Null[[]wasmill.Null[bool]] `wasmill:"a \"b\", <c>: é"`
}

type (
	tags  = []wasmill.Null[string]
	line  = []wasmill.Null[int64]
	items = []wasmill.Null[Item]
)

type Whole struct {
	Copies wasmill.Null[int64]
	Due    wasmill.Null[wasmill.Date]
	Tags   wasmill.Null[tags]
	Grid   wasmill.Null[[]wasmill.Null[line]]
	Who    wasmill.Null[Person]
	Items  wasmill.Null[items]
	Strict wasmill.Null[[]struct{ N int64 }]
}

type Changed struct {
	Next   wasmill.Null[wasmill.Date]
	Latest wasmill.Date
	Tags2  wasmill.Null[tags]
	Grid2  wasmill.Null[[]wasmill.Null[line]]
	Who2   wasmill.Null[Person]
	Items2 wasmill.Null[items]
	Total  wasmill.Null[int64]
	Sum    wasmill.Null[int64]
}

func dayAfter(day wasmill.Date) wasmill.Date { return wasmill.DateOf(day.Time().AddDate(0, 0, 1)) }

func changePerson(who Person) Person {
	home := apply(who.Home, func(home Home) Home { return Home{apply(home.Lat, negate), apply(home.OK, not)} })
	return Person{apply(who.Name, accent), apply(who.BornOn, dayAfter), home}
}

// nested changes the row's slices in place, which are the operator's own.
func nested(s *wasmill.Setup) error {
	out := wasmill.NewOutput[Changed](s)
	key := wasmill.ReadKey[wasmill.Null[wasmill.Date]](s, 0)
	latest := wasmill.NewValue[wasmill.Date](s, "state")
	wasmill.OnRow(s, func(_ *wasmill.Context, row Whole) error {
		*latest.Get() = max(*latest.Get(), row.Due.V)
		slices.Reverse(row.Tags.V)
		for i, inner := range row.Grid.V {
			row.Grid.V[i].V = append(inner.V, wasmill.Some(int64(len(inner.V))))
		}
		changed := Changed{
			Next: apply(key.Get(), dayAfter), Latest: *latest.Get(), Tags2: row.Tags, Grid2: row.Grid,
			Who2: apply(row.Who, changePerson), Items2: row.Items,
		}
		changed.Total.Valid, changed.Sum.Valid = row.Items.Valid, row.Strict.Valid
		for i := range row.Items.V {
			item := &row.Items.V[i].V
			changed.Total.V += item.Qty.V
			item.Qty.V, item.Price.V = -item.Qty.V, item.Price.V.Neg()
		}
		for _, item := range row.Strict.V {
			changed.Sum.V += item.N
		}
		if !row.Copies.Valid {
			row.Copies.V = 1
		}
		for range row.Copies.V {
			out.Emit(changed)
		}
		return nil
	})
	return nil
}
