package wasmill

import (
	"fmt"
	"math"
	"strconv"
)

// Null is a value that may be missing. A field of any other type makes a null that row's error.
type Null[T any] struct {
	// V is the zero value in a null that was read.
	V     T
	Valid bool
}

// Some is a value that is present.
func Some[T any](value T) Null[T] { return Null[T]{value, true} }

// JSON is the text of a json value.
type JSON string

// Change is what a row of a changelog does to its table.
type Change uint8

const (
	Insert       Change = iota // Adds the row.
	UpdateBefore               // Withdraws the row, which an UpdateAfter replaces.
	UpdateAfter                // Gives the row's new value.
	Delete                     // Withdraws the row.
)

// IsRetraction reports whether the row is withdrawn.
func (c Change) IsRetraction() bool { return c == UpdateBefore || c == Delete }

// Number reads a column or a config value that may be int64 or float64. It is written as float64.
type Number struct {
	bits    int64
	isFloat bool
}

// Int is a whole Number.
func Int(value int64) Number { return Number{bits: value} }

// Float is a Number that may have a fraction.
func Float(value float64) Number { return Number{int64(math.Float64bits(value)), true} }

// Float64 is the nearest float.
func (n Number) Float64() float64 {
	if n.isFloat {
		return math.Float64frombits(uint64(n.bits))
	}
	return float64(n.bits)
}

// Greater compares exactly, whatever the two kinds. It is false if either is NaN.
func (n Number) Greater(other Number) bool {
	if n.isFloat || other.isFloat {
		return n.greaterAsFloat(other)
	}
	return n.bits > other.bits
}

func (n Number) greaterAsFloat(other Number) bool {
	left, right := n.Float64(), other.Float64()
	// Rounding keeps order, so only a tie of two kinds needs a closer look, and then the float is whole.
	switch {
	case left != right || n.isFloat == other.isFloat:
		return left > right
	case n.isFloat:
		return left >= 1<<63 || int64(left) > other.bits
	default:
		return right < 1<<63 && n.bits > int64(right)
	}
}

// UnmarshalJSON reads a Number from the config.
func (n *Number) UnmarshalJSON(text []byte) error {
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		*n = Int(whole)
		return nil
	}
	float, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return fmt.Errorf("expected a number, but got %s", text)
	}
	*n = Float(float)
	return nil
}
