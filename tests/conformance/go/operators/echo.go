package main

import (
	"slices"
	"unicode/utf8"

	"wasmill"
)

type Original struct {
	B wasmill.Null[bool]
	I wasmill.Null[int64]
	F wasmill.Null[float64]
	D wasmill.Null[wasmill.Decimal] `decimal:"38,4"`
	T wasmill.Null[wasmill.Timestamp]
	S wasmill.Null[string]
	Y wasmill.Null[[]byte]
	J wasmill.Null[wasmill.JSON]
}

type Echoed struct {
	B2    wasmill.Null[bool]
	I2    wasmill.Null[int64]
	F2    wasmill.Null[float64]
	D2    wasmill.Null[wasmill.Decimal] `decimal:"38,4"`
	T2    wasmill.Null[wasmill.Timestamp]
	S2    wasmill.Null[string]
	Chars wasmill.Null[int64]
	Y2    wasmill.Null[[]byte]
	J2    wasmill.Null[wasmill.JSON]
}

func not(b bool) bool                             { return !b }
func complement(i int64) int64                    { return -1 - i }
func negate(f float64) float64                    { return -f }
func later(t wasmill.Timestamp) wasmill.Timestamp { return t.Add(wasmill.Microsecond) }
func accent(s string) string                      { return s + "é" }
func chars(s string) int64                        { return int64(utf8.RuneCountInString(s)) }
func reverse(y []byte) []byte                     { slices.Reverse(y); return y }
func same(j wasmill.JSON) wasmill.JSON            { return j }

func apply[T, U any](value wasmill.Null[T], change func(T) U) wasmill.Null[U] {
	return wasmill.Null[U]{V: change(value.V), Valid: value.Valid}
}

func echo(s *wasmill.Setup) error {
	out := wasmill.NewOutput[Echoed](s)
	wasmill.OnRow(s, func(_ *wasmill.Context, row Original) error {
		if row.I != wasmill.Some[int64](0) {
			out.Emit(Echoed{
				apply(row.B, not), apply(row.I, complement), apply(row.F, negate), apply(row.D, wasmill.Decimal.Neg),
				apply(row.T, later), apply(row.S, accent), apply(row.S, chars), apply(row.Y, reverse), row.J,
			})
		}
		return nil
	})
	return nil
}

// derive declares the column to, and gives the function that fills it for the rows that are kept.
func derive[T, U any](s *wasmill.Setup, from, to string, change func(T) U, digits ...wasmill.DecimalDigits) func([]uint32) {
	in, out := wasmill.ReadColumn[wasmill.Null[T]](s, from, digits...), wasmill.GiveColumn[wasmill.Null[U]](s, to, digits...)
	return func(kept []uint32) {
		values := out.Make(len(kept))
		for i, row := range kept {
			values[i] = apply(in.Values()[row], change)
		}
	}
}

func echoColumns(s *wasmill.Setup) error {
	fills := []func([]uint32){
		derive(s, "b", "b2", not),
		derive(s, "i", "i2", complement),
		derive(s, "f", "f2", negate),
		derive(s, "d", "d2", wasmill.Decimal.Neg, wasmill.Digits(38, 4)),
		derive(s, "t", "t2", later),
		derive(s, "s", "s2", accent),
		derive(s, "s", "chars", chars),
		derive(s, "y", "y2", reverse),
		derive(s, "j", "j2", same),
	}
	numbers := wasmill.ReadColumn[wasmill.Null[int64]](s, "i")
	wasmill.OnBatch(s, func(batch *wasmill.Batch) error {
		var kept []uint32
		for row, number := range numbers.Values() {
			if number != wasmill.Some[int64](0) {
				kept = append(kept, uint32(row))
			}
		}
		batch.Keep(kept)
		for _, fill := range fills {
			fill(kept)
		}
		return nil
	})
	return nil
}
