// The conformance suite's window aggregates.
package main

import (
	"errors"

	"wasmill"
	"wasmill/aggregate"
)

type Reading struct{ Value wasmill.Null[int64] }

type Extent struct{ Count, Least, Greatest int64 }

type Spread struct {
	Count  int64
	Spread wasmill.Null[int64]
}

func (e *Extent) add(row Reading) error {
	if !row.Value.Valid {
		return nil
	} else if row.Value.V == 13 {
		return errors.New("unlucky")
	}
	return e.merge(Extent{1, row.Value.V, row.Value.V})
}

func (e *Extent) merge(other Extent) error {
	if e.Count == 0 {
		*e = other
	} else if other.Count > 0 {
		*e = Extent{e.Count + other.Count, min(e.Least, other.Least), max(e.Greatest, other.Greatest)}
	}
	return nil
}

func (e *Extent) finish() (Spread, error) {
	return Spread{e.Count, wasmill.Null[int64]{V: e.Greatest - e.Least, Valid: e.Count > 0}}, nil
}

func setup(s *wasmill.Setup) error {
	var config struct{ Case string }
	if err := s.Config(&config); err != nil {
		return err
	}
	var options []wasmill.StateOption
	if config.Case == "spread-v2" {
		options = append(options, wasmill.Version(2), wasmill.Migrates(1, func(old Extent) (Extent, error) {
			old.Count += 100
			return old, nil
		}))
	}
	wasmill.Aggregate(s, (*Extent).add, (*Extent).merge, (*Extent).finish, options...)
	return nil
}

func init() { aggregate.Export(setup) }
func main() {}
