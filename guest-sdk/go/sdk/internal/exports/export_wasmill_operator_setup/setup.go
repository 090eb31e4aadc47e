// Package export_wasmill_operator_setup is what the bindings call for the interface setup.
package export_wasmill_operator_setup

import (
	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
	"wasmill/internal/wit/wasmill_operator_setup"
)

func Describe(config string, inputs []guest.Input) types.Result[guest.Manifest, string] {
	instance, problem := guest.Build(config, inputs)
	if problem != nil {
		return guest.Answer(guest.Manifest{}, problem)
	}
	return guest.Answer(instance.Manifest(), problem)
}

func Open(config string, context wasmill_operator_setup.Context) types.Result[types.Unit, string] {
	instance, problem := guest.Build(config, context.Inputs)
	guest.Opened = instance
	return guest.Answer(types.Unit{}, problem)
}
