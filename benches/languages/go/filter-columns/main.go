// The sample threshold on the column API, for an int64 column.
package main

import (
	"slices"

	"wasmill"
	"wasmill/operator"
)

func setup(s *wasmill.Setup) error {
	var config struct {
		Column string
		Above  int64
	}
	if err := s.Config(&config); err != nil {
		return err
	}
	s.TakesRetractions()
	column := wasmill.ReadColumn[wasmill.Null[int64]](s, config.Column)

	var buffer []uint32
	wasmill.OnBatch(s, func(batch *wasmill.Batch) error {
		buffer = slices.Grow(buffer, batch.Len())
		kept, above := buffer, config.Above
		for row, value := range column.Values() {
			if value.Valid && value.V > above {
				kept = append(kept, uint32(row))
			}
		}
		batch.Keep(kept)
		return nil
	})
	return nil
}

func init() { operator.Export(setup) }
func main() {}
