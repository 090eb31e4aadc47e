package wasmill

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"wasmill/internal/guest"
)

const maxJSONDepth = 200

// writer makes a column of one field of each row. It reuses its buffers, which the host has
// copied before the next call.
type writer struct {
	field
	validity, bits []byte
	words          []uint64
	blobs          blobWriter
	// What follows is for values that are gathered. A list's offsets are the ends in blobs.
	parts   []*writer
	present []bool
	// fixed has the values as they lay in memory, if those hold no pointer.
	fixed []byte
	// width is the size of such a value, or of a list's item.
	width uintptr
}

func writerOf(f field) *writer {
	w := &writer{field: f, parts: writersOf(f.parts), width: f.holds.Size()}
	if f.kind == kindList {
		w.width = f.holds.Elem().Size()
	}
	w.reset()
	return w
}

func writersOf(fields []field) []*writer {
	writers := make([]*writer, len(fields))
	for i, f := range fields {
		writers[i] = writerOf(f)
	}
	return writers
}

// isGatheredByEmit says that the author could change the value after emitting its row.
func (w *writer) isGatheredByEmit() bool { return w.kind == kindBytes || w.kind.isNested() }

// writeRows fails with a [RowError] whose row is an index into rows.
func writeRows(writers []*writer, rows cells, count int) ([]guest.Column, error) {
	columns := make([]guest.Column, len(writers))
	for i, w := range writers {
		var bad *fault
		if w.isGatheredByEmit() {
			columns[i], bad = w.gathered()
		} else {
			columns[i], bad = w.write(rows, count)
		}
		if bad != nil {
			return nil, w.refuse(bad)
		}
	}
	return columns, nil
}

func (w *writer) write(rows cells, count int) (guest.Column, *fault) {
	if w.kind.isNested() {
		w.reset()
		for row := range count {
			w.gather(rows.at(row))
		}
		return w.gathered()
	}
	var from cells
	var validity []byte
	if count > 0 {
		from = rows.shifted(w.offset)
		if w.nullable {
			validity = w.packValidity(rows.shifted(w.validOffset), count)
		}
	}
	if w.kind.isBlob() {
		w.writeBlobs(from, validity, count)
		return w.blobColumn(validity)
	}
	return w.writeFixed(from, validity, count)
}

// packValidity is empty if no row is null.
func (w *writer) packValidity(present cells, count int) []byte {
	if w.validity = packBits(w.validity, present, count); firstNull(w.validity, count) < count {
		return w.validity
	}
	return nil
}

func (w *writer) writeFixed(from cells, validity []byte, count int) (guest.Column, *fault) {
	switch w.kind {
	case kindBool:
		w.bits = packBits(w.bits, from, count)
		return guest.Column{validity, w.bits}, nil
	case kindDate:
		w.words = resized(w.words, (count+1)/2)
		days := bytesOf(w.words)[:4*count]
		copyCells[uint32](packed(days, 4), from, count)
		return guest.Column{validity, days}, nil
	case kindDecimal:
		bad := w.writeDecimals(from, validity, count)
		return guest.Column{validity, bytesOf(w.words)}, bad
	case kindNumber:
		w.words = resized(w.words, count)
		floats := view[float64](bytesOf(w.words))
		for row := range floats {
			floats[row] = (*Number)(from.at(row)).Float64()
		}
	default:
		w.words = resized(w.words, count)
		copyCells[uint64](cellsOf(w.words), from, count)
	}
	return guest.Column{validity, bytesOf(w.words)}, nil
}

func packBits(buffer []byte, from cells, count int) []byte {
	buffer = resized(buffer, (count+7)/8)
	clear(buffer)
	row := 0
	for ; row+4 <= count; row += 4 {
		four := *(*byte)(from.at(row)) | *(*byte)(from.at(row + 1))<<1 |
			*(*byte)(from.at(row + 2))<<2 | *(*byte)(from.at(row + 3))<<3
		buffer[row>>3] |= four << (row & 7)
	}
	for ; row < count; row++ {
		buffer[row>>3] |= *(*byte)(from.at(row)) << (row & 7)
	}
	return buffer
}

func (w *writer) writeDecimals(from cells, validity []byte, count int) *fault {
	w.words = resized(w.words, 2*count)
	above := powerOfTen(w.digits.precision)
	below := above.Neg()
	for row := range count {
		var value Decimal
		if hasValue(validity, row) {
			value = *(*Decimal)(from.at(row))
		}
		if !value.less(above) || !below.less(value) {
			return &fault{row: row, problem: "has too many digits for " + w.columnType()}
		}
		w.words[2*row], w.words[2*row+1] = value.Lo, uint64(value.Hi)
	}
	return nil
}

func (d Decimal) less(other Decimal) bool {
	return d.Hi < other.Hi || d.Hi == other.Hi && d.Lo < other.Lo
}

func (w *writer) writeBlobs(from cells, validity []byte, count int) {
	w.blobs.reset()
	for row := range count {
		if hasValue(validity, row) {
			// A slice begins as a string does, with a pointer and a length.
			w.blobs.data = append(w.blobs.data, *(*string)(from.at(row))...)
		}
		w.blobs.end()
	}
}

func (w *writer) blobColumn(validity []byte) (guest.Column, *fault) {
	return guest.Column{validity, bytesOf(w.blobs.ends), w.blobs.data}, w.checkText(validity)
}

func (w *writer) checkText(validity []byte) *fault {
	text := blobs{offsets: w.blobs.ends, data: w.blobs.data}
	if w.kind == kindBytes || w.kind == kindString && allUTF8(&text) {
		return nil
	}
	for row := range text.count() {
		switch value := text.at(row); {
		case !utf8.Valid(value):
			return &fault{row: row, problem: "is not UTF-8"}
		case w.kind != kindJSON || !hasValue(validity, row):
		case !json.Valid(value):
			return &fault{row: row, problem: "is not JSON"}
		case len(value) > 2*maxJSONDepth && jsonDepth(value) > maxJSONDepth:
			return &fault{row: row, problem: fmt.Sprintf("is JSON nested more than %d deep", maxJSONDepth)}
		}
	}
	return nil
}

// allUTF8 checks the rows together, and then that none begins inside a character.
func allUTF8(text *blobs) bool {
	for _, start := range text.offsets {
		if int(start) < len(text.data) && !utf8.RuneStart(text.data[start]) {
			return false
		}
	}
	return utf8.Valid(text.data)
}

func jsonDepth(valid []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(valid); i++ {
		switch c := valid[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[', c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']', c == '}':
			depth--
		}
	}
	return deepest
}

func (w *writer) refuse(bad *fault) error {
	return RowError(bad.row, fmt.Errorf("the value for column %q %s", w.name+bad.path, bad.problem))
}
