package wasmill

import (
	"bytes"
	"fmt"
	"math/bits"
	"unsafe"

	"wasmill/internal/guest"
)

// reader fills one field of each row from a column.
type reader struct {
	field
	// source is the column that it reads, and index its place among those of a call.
	source Field
	index  int
}

// firstNull is count if there is none.
func firstNull(validity []byte, count int) int {
	for i, eight := range validity {
		if eight != 0xFF {
			return min(count, 8*i+bits.TrailingZeros8(^eight))
		}
	}
	return count
}

func (r *reader) nullError() error {
	return fmt.Errorf("column %q is null, and the operator needs a value there", r.source.Name)
}

// readRows fails at the first row with a null that its field cannot hold.
func readRows(readers []reader, rows cells, columns []guest.Column, count int) error {
	var err error
	firstBad := count
	for i := range readers {
		r := &readers[i]
		if !r.nullable {
			if row := firstNull(columns[r.index][0], count); row < firstBad {
				firstBad, err = row, RowError(row, r.nullError())
			}
		}
		r.read(rows, columns[r.index], count)
	}
	return err
}

func (r *reader) read(rows cells, column guest.Column, count int) {
	if count == 0 {
		return
	}
	to := rows.shifted(r.offset)
	switch r.kind {
	case kindBool:
		unpackBits(to, column[1], count)
	case kindInt64, kindFloat64, kindTimestamp:
		copyCells[uint64](to, packed(column[1], 8), count)
	case kindNumber:
		copyCells[uint64](to, packed(column[1], 8), count)
		fillCells(to.shifted(unsafe.Offsetof(Number{}.isFloat)), r.source.Type == "float64", count)
	case kindDecimal:
		copyCells[uint64](to, packed(column[1], 16), count)
		copyCells[uint64](to.shifted(8), packed(column[1], 16).shifted(8), count)
	case kindString, kindJSON:
		// One copy into Go's heap for the whole column, so that the author may keep its values.
		offsets, data := view[uint32](column[1]), string(column[2])
		for row := range count {
			*(*string)(to.at(row)) = data[offsets[row]:offsets[row+1]]
		}
	case kindBytes:
		offsets, data := view[uint32](column[1]), bytes.Clone(column[2])
		for row := range count {
			*(*[]byte)(to.at(row)) = data[offsets[row]:offsets[row+1]:offsets[row+1]]
		}
	}
	if r.nullable {
		fillCells(rows.shifted(r.validOffset), true, count)
		r.markNulls(rows, column[0], count)
	}
}

func unpackBits(to cells, buffer []byte, count int) {
	for row := range count {
		*(*byte)(to.at(row)) = buffer[row>>3] >> (row & 7) & 1
	}
}

// markNulls also zeroes the value, as what the host leaves under a null means nothing.
func (r *reader) markNulls(rows cells, validity []byte, count int) {
	for i, eight := range validity {
		for nulls := ^eight; nulls != 0; nulls &= nulls - 1 {
			row := 8*i + bits.TrailingZeros8(nulls)
			if row >= count {
				return
			}
			*(*bool)(rows.shifted(r.validOffset).at(row)) = false
			switch value := rows.shifted(r.offset).at(row); r.kind {
			case kindBool:
				*(*bool)(value) = false
			case kindInt64, kindFloat64, kindTimestamp:
				*(*uint64)(value) = 0
			case kindNumber:
				*(*Number)(value) = Number{}
			case kindDecimal:
				*(*Decimal)(value) = Decimal{}
			case kindString, kindJSON:
				*(*string)(value) = ""
			case kindBytes:
				*(*[]byte)(value) = nil
			}
		}
	}
}
