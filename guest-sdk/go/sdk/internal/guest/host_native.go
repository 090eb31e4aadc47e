//go:build !wasm

package guest

import "log"

// Outside Wasm there is no host: nothing is stored, and metrics go nowhere. This lets `go test`
// link an operator's package.

func Get(_, _ uint32, _ string) ([]byte, bool) { return nil, false }
func Range(uint32, Scan) ([]Entry, bool)       { return nil, false }
func ReadSmallMaps(uint32) [][]Entry           { return nil }
func Log(_ uint8, message string)              { log.Print(message) }
func Count(string, uint64)                     {}
func Gauge(string, float64)                    {}
