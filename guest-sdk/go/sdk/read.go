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
	// source is the column that it reads.
	source Field
	// index is its place among the columns of a call, or that of its first buffer among a struct's.
	index int
	parts []reader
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

// firstVisibleNull is firstNull among the rows that are set in visible, which is empty if all are.
func firstVisibleNull(validity, visible []byte, count int) int {
	if len(visible) == 0 {
		return firstNull(validity, count)
	}
	for i, eight := range validity {
		if nulls := visible[i] &^ eight; nulls != 0 {
			return min(count, 8*i+bits.TrailingZeros8(nulls))
		}
	}
	return count
}

func bothValid(first, second []byte) []byte {
	if len(first) == 0 {
		return second
	} else if len(second) == 0 {
		return first
	}
	both := make([]byte, len(first))
	for i := range both {
		both[i] = first[i] & second[i]
	}
	return both
}

func (r *reader) nullError(path string) error {
	return fmt.Errorf("column %q is null, and the operator needs a value there", r.source.Name+path)
}

// readRows fails at the first row with a null that its field cannot hold.
func readRows(readers []reader, rows cells, columns []guest.Column, count int) (err error) {
	var first *fault
	for i := range readers {
		r := &readers[i]
		if bad := r.read(rows, columns[r.index], count, nil); bad.precedes(first) {
			first, err = bad, RowError(bad.row, r.nullError(bad.path))
		}
	}
	return err
}

// read gives the first null that the field cannot hold. Rows that are clear in visible lie under a
// null list or struct, so they are left zero, whatever they hold.
func (r *reader) read(rows cells, column guest.Column, count int, visible []byte) (bad *fault) {
	if count == 0 {
		return nil
	}
	to, validity := rows.shifted(r.offset), bothValid(column[0], visible)
	switch r.kind {
	case kindBool:
		unpackBits(to, column[1], count)
	case kindInt64, kindFloat64, kindTimestamp:
		copyCells[uint64](to, packed(column[1], 8), count)
	case kindDate:
		copyCells[uint32](to, packed(column[1], 4), count)
	case kindList:
		bad = r.readLists(to, column, count, validity)
	case kindStruct:
		bad = r.readStructs(to, column, count, validity)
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
	} else if row := firstVisibleNull(column[0], visible, count); row < count {
		bad = earlier(&fault{row: row}, bad)
	}
	r.markNulls(rows, validity, count)
	return bad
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
			if r.nullable {
				*(*bool)(rows.shifted(r.validOffset).at(row)) = false
			}
			switch value := rows.shifted(r.offset).at(row); r.kind {
			case kindBool:
				*(*bool)(value) = false
			case kindInt64, kindFloat64, kindTimestamp:
				*(*uint64)(value) = 0
			case kindDate:
				*(*Date)(value) = 0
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
