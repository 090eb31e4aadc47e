// Package export_wasmill_operator_migrate is what the bindings call for the interface migrate.
package export_wasmill_operator_migrate

import (
	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
)

func Migrate(state, fromVersion uint32, values guest.Column) types.Result[guest.Column, guest.Failure] {
	return guest.Answer(guest.Opened.Migrate(state, fromVersion, values))
}
