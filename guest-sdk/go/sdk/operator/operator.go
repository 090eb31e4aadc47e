// Package operator makes a module an operator.
package operator

import (
	"wasmill"
	"wasmill/internal/guest"
)

// Export names the function that sets the operator up. Call it once, from init: main never runs.
func Export(setup func(*wasmill.Setup) error) {
	guest.Setups = append(guest.Setups, setup)
}
