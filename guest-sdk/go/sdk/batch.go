package wasmill

import (
	"fmt"
	"slices"

	"wasmill/internal/guest"
)

// Batch is the rows of one call, for an operator that works on whole columns.
type Batch struct {
	handler
	output
	// loads fill the columns that are read, and givens write those that are given.
	loads     []func(r []reader, columns []guest.Column) error
	givens    []givenColumn
	isHandled bool
	isKept    bool
}

func (s *Setup) wholeColumns() *Batch {
	if s.batch == nil {
		s.batch = &Batch{}
	}
	return s.batch
}

// OnBatch has handle called once for each batch. It reads the columns from [ReadColumn], and sets
// those from [GiveColumn], which make the main output. options shape that.
func OnBatch(s *Setup, handle func(batch *Batch) error, options ...OutputOption) {
	b := s.wholeColumns()
	b.isHandled, b.options, b.columns = true, options, b.write
	b.clear = func() {
		b.isKept = false
		for _, given := range b.givens {
			given.forget()
		}
	}
	b.run = func(readers []reader, columns []guest.Column) error {
		for i, load := range b.loads {
			if err := load(readers[i:i+1], columns); err != nil {
				return err
			}
		}
		// The row last sought may be long done with when the handler fails, so it takes no blame.
		defer func() { current.row = noRow }()
		if err := handle(b); err != nil {
			return err
		} else if !b.isKept {
			b.parents = append(b.parents, counting(current.count)...)
		}
		return nil
	}
	s.addHandler(&b.handler)
	s.setMain(&b.output)
}

// Len is the number of rows.
func (b *Batch) Len() int { return current.count }

// Keep says which row each row of the output comes from. Leave rows out to filter, and repeat them
// to flat-map. Without it each row gives one.
func (b *Batch) Keep(rows []uint32) {
	var greatest uint32
	for _, row := range rows {
		greatest = max(greatest, row)
	}
	if len(rows) > 0 {
		b.checkRow(int(greatest))
	}
	b.isKept, b.parents = true, append(b.parents[:0], rows...)
}

// Seek puts a row in hand, as in [OnRow]: maps, timers and side outputs then act for it.
func (b *Batch) Seek(row int) *Context {
	b.checkRow(row)
	current.row = uint32(row)
	return &current
}

func (b *Batch) checkRow(row int) {
	if row < 0 || row >= current.count {
		panic(fmt.Sprintf("a batch of %d rows has no row %d", current.count, row))
	}
}

func (b *Batch) write() ([]guest.Column, error) {
	columns := make([]guest.Column, len(b.givens))
	for i, given := range b.givens {
		values, count := given.cells()
		if count != len(b.parents) {
			return nil, fmt.Errorf("column %q was given %d values for %d rows", b.writers[i].name, count, len(b.parents))
		}
		var bad *fault
		if columns[i], bad = b.writers[i].write(values, count); bad != nil {
			return nil, b.writers[i].refuse(bad)
		}
	}
	return columns, nil
}

// InColumn is a column that is read whole.
type InColumn[T any] struct{ values, buffer []T }

// ReadColumn declares a column for [OnBatch] to read. T is any type that a row's field may have,
// and a Decimal needs its [Digits].
func ReadColumn[T any](s *Setup, name string, digits ...DecimalDigits) *InColumn[T] {
	f, err := wholeField[T](name, digits)
	s.accept(err)
	isInPlace := !f.nullable && slices.Contains([]kind{kindInt64, kindFloat64, kindTimestamp, kindDate, kindDecimal}, f.kind)
	b, c := s.wholeColumns(), &InColumn[T]{}
	b.fields = append(b.fields, f)
	b.loads = append(b.loads, func(r []reader, columns []guest.Column) error {
		if column := columns[r[0].index]; isInPlace && firstNull(column[0], current.count) == current.count {
			c.values = view[T](column[1])
			return nil
		}
		c.buffer = resized(c.buffer, current.count)
		c.values = c.buffer
		return readRows(r, cellsOf(c.values), columns, current.count)
	})
	return c
}

// Values has one for each row of the batch. The next batch overwrites the slice.
func (c *InColumn[T]) Values() []T { return c.values }

// OutColumn is a column that is given whole.
type OutColumn[T any] struct{ values []T }

type givenColumn interface {
	cells() (values cells, count int)
	forget()
}

// GiveColumn declares a column that [OnBatch] adds to the main output.
func GiveColumn[T any](s *Setup, name string, digits ...DecimalDigits) *OutColumn[T] {
	f, err := wholeField[T](name, digits)
	s.accept(err)
	b, c := s.wholeColumns(), &OutColumn[T]{}
	b.writers, b.givens = append(b.writers, writerOf(f)), append(b.givens, c)
	return c
}

// Make gives the column's values to fill in, one for each row of the output. They start as zero.
func (c *OutColumn[T]) Make(rows int) []T {
	c.values = resized(c.values, rows)
	clear(c.values)
	return c.values
}

func (c *OutColumn[T]) forget()             { c.values = c.values[:0] }
func (c *OutColumn[T]) cells() (cells, int) { return cellsOf(c.values), len(c.values) }
