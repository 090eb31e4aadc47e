// The sample running-total on the column API.
package main

import (
	"errors"

	"wasmill"
	"wasmill/operator"
)

type Totals struct {
	Count, Total int64
}

func setup(s *wasmill.Setup) error {
	var config struct{ Column string }
	if err := s.Config(&config); err != nil {
		return err
	}
	s.OrderMatters()
	amounts := wasmill.ReadColumn[wasmill.Null[int64]](s, config.Column)
	counts := wasmill.GiveColumn[int64](s, "count")
	sums := wasmill.GiveColumn[int64](s, "total")
	versions := wasmill.GiveColumn[int64](s, "version")
	state := wasmill.NewValue[Totals](s, "state")

	wasmill.OnBatch(s, func(batch *wasmill.Batch) error {
		count, sum, version := counts.Make(batch.Len()), sums.Make(batch.Len()), versions.Make(batch.Len())
		for row, amount := range amounts.Values() {
			totals := state.At(row)
			total := totals.Total + amount.V
			if (total < totals.Total) != (amount.V < 0) {
				return wasmill.RowError(row, errors.New("the total overflows int64"))
			}
			*totals = Totals{Count: totals.Count + 1, Total: total}
			count[row], sum[row], version[row] = totals.Count, total, 1
		}
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }
func main() {}
