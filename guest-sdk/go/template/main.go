// Adds to each order what its customer has spent so far, and whether that is over budget.
package main

import (
	"errors"

	"wasmill"
	"wasmill/operator"
)

// Config is the step's config in job.toml.
type Config struct {
	Budget int64
}

// Order has the columns that the operator reads. Make a field a wasmill.Null to accept nulls.
type Order struct {
	Amount int64
}

// Spent has the columns that it adds: spent and over_budget.
type Spent struct {
	Spent      int64
	OverBudget bool
}

func setup(s *wasmill.Setup) error {
	var config Config
	if err := s.Config(&config); err != nil {
		return err
	}
	out := wasmill.NewOutput[Spent](s)
	// What wasmill stores for each key.
	state := wasmill.NewValue[int64](s, "state")

	wasmill.OnRow(s, func(_ *wasmill.Context, order Order) error {
		spent := state.Get()
		sum := *spent + order.Amount
		if (sum < *spent) != (order.Amount < 0) {
			return errors.New("the sum overflows int64")
		}
		*spent = sum
		out.Emit(Spent{Spent: sum, OverBudget: sum > config.Budget})
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }

// Go wants a main, but the host never runs it.
func main() {}
