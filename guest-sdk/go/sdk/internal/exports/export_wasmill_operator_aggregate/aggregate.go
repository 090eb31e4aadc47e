// Package export_wasmill_operator_aggregate is what the bindings call for the interface aggregate.
package export_wasmill_operator_aggregate

import (
	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
)

type accumulators = types.Result[guest.Column, guest.Failure]

func Add(count uint32, columns []guest.Column, slots []byte, stored guest.Column) accumulators {
	call := guest.Call{Count: count, Columns: columns, Keyed: guest.Keyed{Slots: slots}}
	return guest.Answer(guest.Opened.Add(call, stored))
}

func Merge(parts guest.Column, targets []byte, count uint32) accumulators {
	return guest.Answer(guest.Opened.Merge(parts, targets, count))
}

func Finish(stored guest.Column) types.Result[[]guest.Column, guest.Failure] {
	return guest.Answer(guest.Opened.Finish(stored))
}
