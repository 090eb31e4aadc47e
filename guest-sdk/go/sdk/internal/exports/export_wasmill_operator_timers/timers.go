// Package export_wasmill_operator_timers is what the bindings call for the interface timers.
package export_wasmill_operator_timers

import (
	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
	"wasmill/internal/wit/wasmill_operator_timers"
)

func Fire(due wasmill_operator_timers.Due) types.Result[guest.Effects, guest.Failure] {
	call := guest.Call{Count: due.Count, Times: due.Times, Keyed: due.Keyed, Clocks: due.Clocks}
	return guest.Answer(guest.Opened.Fire(due.ProcessingTime, due.Tags, call))
}
