// Package export_wasmill_operator_processor is what the bindings call for the interface processor.
package export_wasmill_operator_processor

import (
	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
	"wasmill/internal/wit/wasmill_operator_processor"
)

func Process(input uint32, batch wasmill_operator_processor.Batch) types.Result[guest.Effects, guest.Failure] {
	return guest.Answer(guest.Opened.Process(input, guest.Call(batch)))
}
