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
}

func writersOf(fields []field) []*writer {
	writers := make([]*writer, len(fields))
	for i := range fields {
		writers[i] = &writer{field: fields[i]}
	}
	return writers
}

// writeRows fails with a [RowError] whose row is an index into rows.
func writeRows(writers []*writer, rows cells, count int) ([]guest.Column, error) {
	columns := make([]guest.Column, len(writers))
	for i, w := range writers {
		var err error
		if columns[i], err = w.write(rows, count); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func (w *writer) write(rows cells, count int) (guest.Column, error) {
	var from cells
	var validity []byte
	if count > 0 {
		from = rows.shifted(w.offset)
		if w.nullable {
			w.validity = packBits(w.validity, rows.shifted(w.validOffset), count)
			if firstNull(w.validity, count) < count {
				validity = w.validity
			}
		}
	}
	switch w.kind {
	case kindBool:
		w.bits = packBits(w.bits, from, count)
		return guest.Column{validity, w.bits}, nil
	case kindString, kindJSON, kindBytes:
		w.writeBlobs(from, validity, count)
		return guest.Column{validity, bytesOf(w.blobs.ends), w.blobs.data}, w.checkText(validity)
	case kindDecimal:
		err := w.writeDecimals(from, validity, count)
		return guest.Column{validity, bytesOf(w.words)}, err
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

func (w *writer) writeDecimals(from cells, validity []byte, count int) error {
	w.words = resized(w.words, 2*count)
	above := powerOfTen(w.digits.precision)
	below := above.Neg()
	for row := range count {
		var value Decimal
		if hasValue(validity, row) {
			value = *(*Decimal)(from.at(row))
		}
		if !value.less(above) || !below.less(value) {
			return w.refuse(row, "has too many digits for "+w.columnType())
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

func (w *writer) checkText(validity []byte) error {
	text := blobs{offsets: w.blobs.ends, data: w.blobs.data}
	if w.kind == kindBytes || w.kind == kindString && allUTF8(&text) {
		return nil
	}
	for row := range text.count() {
		switch value := text.at(row); {
		case !utf8.Valid(value):
			return w.refuse(row, "is not UTF-8")
		case w.kind != kindJSON || !hasValue(validity, row):
		case !json.Valid(value):
			return w.refuse(row, "is not JSON")
		case len(value) > 2*maxJSONDepth && jsonDepth(value) > maxJSONDepth:
			return w.refuse(row, fmt.Sprintf("is JSON nested more than %d deep", maxJSONDepth))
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

func (w *writer) refuse(row int, problem string) error {
	return RowError(row, fmt.Errorf("the value for column %q %s", w.name, problem))
}
