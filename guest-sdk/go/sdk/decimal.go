package wasmill

import (
	"cmp"
	"math/bits"
)

// Decimal is a decimal(p,s) as a count of units: its value times 10 to the power of s, in 128 bits
// of two's complement. A field says which with a tag, such as `decimal:"10,2"`.
type Decimal struct {
	Lo uint64
	Hi int64
}

// Units is the Decimal of this many units.
func Units(units int64) Decimal { return Decimal{uint64(units), units >> 63} }

// Int64 gives the count of units, and whether it fits.
func (d Decimal) Int64() (int64, bool) { return int64(d.Lo), d.Hi == int64(d.Lo)>>63 }

// Neg is minus d.
func (d Decimal) Neg() Decimal {
	lo, borrow := bits.Sub64(0, d.Lo, 0)
	return Decimal{lo, -d.Hi - int64(borrow)}
}

// Add adds a Decimal of the same scale. It panics if the sum overflows 128 bits.
func (d Decimal) Add(other Decimal) Decimal {
	lo, carry := bits.Add64(d.Lo, other.Lo, 0)
	hi := d.Hi + other.Hi + int64(carry)
	if (hi^d.Hi)&(hi^other.Hi) < 0 {
		panic("the sum of two decimals overflows 128 bits")
	}
	return Decimal{lo, hi}
}

// Compare is -1, 0 or 1 as d is less than, equal to or greater than a Decimal of the same scale.
func (d Decimal) Compare(other Decimal) int {
	if d.Hi != other.Hi {
		return cmp.Compare(d.Hi, other.Hi)
	}
	return cmp.Compare(d.Lo, other.Lo)
}

const maxDecimalDigits = 38

func powerOfTen(exponent int) Decimal {
	power := Units(1)
	for range exponent {
		carry, lo := bits.Mul64(power.Lo, 10)
		power = Decimal{lo, power.Hi*10 + int64(carry)}
	}
	return power
}
