package wasmill

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

// Timestamp is microseconds since 1970, UTC. Its arithmetic saturates, so no time in the data can overflow it.
type Timestamp int64

const (
	MinTimestamp Timestamp = math.MinInt64 // The watermark before any row.
	MaxTimestamp Timestamp = math.MaxInt64 // The watermark once the input has ended.
)

// TimestampOf rounds a time down to microseconds.
func TimestampOf(t time.Time) Timestamp { return Timestamp(t.UnixMicro()) }

// Time is the same instant, in UTC.
func (t Timestamp) Time() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add is the time a span later, or earlier if the span is negative.
func (t Timestamp) Add(span Span) Timestamp {
	sum := t + Timestamp(span)
	if (sum^t)&(sum^Timestamp(span)) < 0 {
		return t>>63 ^ MaxTimestamp
	}
	return sum
}

// Sub is the span from an earlier time to this one.
func (t Timestamp) Sub(earlier Timestamp) Span {
	difference := t - earlier
	if (t^earlier)&(t^difference) < 0 {
		return Span(t>>63 ^ MaxTimestamp)
	}
	return Span(difference)
}

// Span is a length of time in microseconds. In a config it is text such as "250ms", "1.5s" or "1d12h".
type Span int64

const (
	Microsecond Span = 1
	Millisecond      = 1000 * Microsecond
	Second           = 1000 * Millisecond
	Minute           = 60 * Second
	Hour             = 60 * Minute
	Day              = 24 * Hour
)

// Clock is one of a step's two clocks.
type Clock uint8

const (
	EventTime      Clock = iota // The watermark.
	ProcessingTime              // The wall clock.
)

// UnmarshalText reads a Span as a job file spells it.
func (s *Span) UnmarshalText(text []byte) error {
	span, ok := parseSpan(strings.TrimSpace(string(text)))
	if !ok {
		return fmt.Errorf("%q is not a duration of whole microseconds under 292,000 years; "+
			`write a number and a unit (us, ms, s, m, h or d), as in "1h30m"`, text)
	}
	*s = span
	return nil
}

func parseSpan(rest string) (total Span, ok bool) {
	units := map[string]Span{"us": Microsecond, "ms": Millisecond, "s": Second, "m": Minute, "h": Hour, "d": Day}
	for {
		tail := strings.TrimLeft(rest, "0123456789.")
		whole, fraction, _ := strings.Cut(rest[:len(rest)-len(tail)], ".")
		fraction = strings.TrimRight(fraction, "0")
		rest = strings.TrimLeft(tail, "dhmsu ")
		unit, known := units[strings.TrimSpace(tail[:len(tail)-len(rest)])]
		digits, err := strconv.ParseUint(whole+fraction, 10, 64)
		if !known || err != nil || len(fraction) > 19 {
			return 0, false
		}
		divisor := powerOfTen(len(fraction)).Lo
		hi, lo := bits.Mul64(digits, uint64(unit))
		if hi >= divisor {
			return 0, false
		}
		micros, remainder := bits.Div64(hi, lo, divisor)
		if remainder != 0 || micros > uint64(math.MaxInt64-total) {
			return 0, false
		}
		total += Span(micros)
		if rest == "" {
			return total, true
		}
	}
}
