package wasmill

import (
	"fmt"
	"math"

	"wasmill/internal/guest"
)

// Level is how much a log line matters.
type Level uint8

const (
	LevelDebug Level = iota
	LevelInfo
	LevelWarn
	LevelError
)

// Logf writes a line to wasmill's log, at once, and again if the row is run again.
func Logf(level Level, format string, arguments ...any) {
	guest.Log(uint8(min(level, LevelError)), fmt.Sprintf(format, arguments...))
}

// SetGauge sets a gauge, at once.
func SetGauge(name string, value float64) { guest.Gauge(name, value) }

// Counter is a metric that only rises.
type Counter struct {
	name    string
	pending uint64
}

// NewCounter declares a counter.
func NewCounter(s *Setup, name string) *Counter {
	counter := &Counter{name: name}
	s.counters = append(s.declaring().counters, counter)
	return counter
}

// Add adds to it. The host hears once a batch: failed rows do not count, and rows that are run again count once.
func (c *Counter) Add(amount uint64) { c.pending += min(amount, math.MaxUint64-c.pending) }
