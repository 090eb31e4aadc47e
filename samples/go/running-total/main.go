// Adds to each row the count of its key's rows so far and the total of their column. A null adds 0.
package main

import (
	"errors"

	"wasmill"
	"wasmill/operator"
)

type Amount struct {
	Amount wasmill.Null[int64]
}

type Totalled struct {
	Count, Total, Version int64
}

// Totals is stored as two little-endian int64, as by this sample in every language.
type Totals struct {
	Count, Total int64
}

func setup(s *wasmill.Setup) error {
	var config struct{ Column string }
	if err := s.Config(&config); err != nil {
		return err
	}
	s.Bind("amount", config.Column)
	s.OrderMatters()
	out := wasmill.NewOutput[Totalled](s)
	state := wasmill.NewValue[Totals](s, "state")

	wasmill.OnRow(s, func(_ *wasmill.Context, row Amount) error {
		totals := state.Get()
		total := totals.Total + row.Amount.V
		if (total < totals.Total) != (row.Amount.V < 0) {
			return errors.New("the total overflows int64")
		}
		*totals = Totals{Count: totals.Count + 1, Total: total}
		out.Emit(Totalled{Count: totals.Count, Total: total, Version: 1})
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }
func main() {}
