// Package aggregate makes a module a window's aggregate.
package aggregate

import (
	"wasmill"
	"wasmill/internal/guest"
)

// Export names the function that sets the aggregate up, with [wasmill.Aggregate]. Call it once,
// from init: main never runs.
func Export(setup func(*wasmill.Setup) error) {
	guest.Setups = append(guest.Setups, setup)
	guest.IsAggregate = true
}
