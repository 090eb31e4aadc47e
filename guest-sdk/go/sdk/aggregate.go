package wasmill

import (
	"unsafe"

	"wasmill/internal/guest"
)

// Aggregate declares a window's aggregate, in a module that package aggregate exports.
//
// An Accumulator is stored for each open window as a [Value] is, and its zero value is that of a
// window without rows. add adds one row, merge adds all that went into other, and finish gives the
// columns that follow the window's key and bounds. The host splits and joins windows as it likes,
// so the result must not depend on how rows are grouped.
func Aggregate[Row, Accumulator, Result any](
	s *Setup,
	add func(accumulator *Accumulator, row Row) error,
	merge func(accumulator *Accumulator, other Accumulator) error,
	finish func(accumulator *Accumulator) (Result, error),
	options ...StateOption,
) {
	a := &aggregate[Accumulator, Result]{NewValue[Accumulator](s, "state", options...), NewOutput[Result](s), merge, finish}
	OnRow(s, func(_ *Context, row Row) error { return add(a.Get(), row) })
	s.aggregate = a
}

// aggregator works on the accumulators of one call.
type aggregator interface {
	load(stored blobs) (badSlot int, err error)
	merge(parts blobs, targets []uint32) error
	finish() error
	store() guest.Column
}

type aggregate[Accumulator, Result any] struct {
	*Value[Accumulator]
	results   *Output[Result]
	mergeOne  func(*Accumulator, Accumulator) error
	finishOne func(*Accumulator) (Result, error)
}

func (a *aggregate[Accumulator, Result]) load(stored blobs) (int, error) { return a.decode(stored) }

func (a *aggregate[Accumulator, Result]) merge(parts blobs, targets []uint32) error {
	a.zeroValues(current.count)
	var part, zero Accumulator
	for i, target := range targets {
		current.row, part = target, zero
		if err := a.codec.decodeAll(parts.at(i), unsafe.Pointer(&part)); err != nil {
			return err
		} else if err := a.mergeOne(&a.values[target], part); err != nil {
			return err
		}
	}
	return nil
}

func (a *aggregate[Accumulator, Result]) finish() error {
	for i := range a.values {
		current.row = uint32(i)
		result, err := a.finishOne(&a.values[i])
		if err != nil {
			return err
		}
		a.results.Emit(result)
	}
	return nil
}
