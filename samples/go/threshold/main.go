// Keeps the rows whose column, an int64 or a float64, is greater than above. Drops nulls.
package main

import (
	"wasmill"
	"wasmill/operator"
)

type Reading struct {
	Value wasmill.Null[wasmill.Number]
}

func setup(s *wasmill.Setup) error {
	var config struct {
		Column string
		Above  wasmill.Number
	}
	if err := s.Config(&config); err != nil {
		return err
	}
	s.Bind("value", config.Column)
	// A retraction passes exactly when the row that it withdraws did.
	s.TakesRetractions()
	out := wasmill.NewOutput[struct{}](s)

	wasmill.OnRow(s, func(_ *wasmill.Context, row Reading) error {
		if row.Value.Valid && row.Value.V.Greater(config.Above) {
			out.Emit(struct{}{})
		}
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }
func main() {}
