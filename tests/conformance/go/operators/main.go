// The conformance suite's operators, in one module as each takes seconds to compile.
package main

import (
	"fmt"

	"wasmill"
	"wasmill/operator"
)

var cases = map[string]func(*wasmill.Setup) error{
	"echo":         echo,
	"echo-columns": echoColumns,
	"ledger":       ledger,
	"ledger-v2":    ledgerV2,
	"alarms":       alarms,
	"lookup":       lookup,
	"nested":       nested,
	"tally":        tally,
}

func setup(s *wasmill.Setup) error {
	var config map[string]any
	if err := s.Config(&config); err != nil {
		return err
	}
	chosen, found := cases[fmt.Sprint(config["case"])]
	if !found {
		return fmt.Errorf("there is no case %v", config["case"])
	}
	return chosen(s)
}

func init() { operator.Export(setup) }
func main() {}
