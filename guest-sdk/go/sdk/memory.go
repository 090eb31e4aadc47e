package wasmill

import (
	"bytes"
	"unsafe"

	"wasmill/internal/guest"
)

// In Go's Wasm every call and every jump is dear. So values move between columns and rows in one
// pass for each column, by loops that call nothing and take four values a turn.

// cells is one field of each row of a slice. Its users keep below the slice's length, and read it
// as the type that reflection found there.
type cells struct {
	first  unsafe.Pointer
	stride uintptr
}

func cellsOf[T any](rows []T) cells {
	return cells{unsafe.Pointer(unsafe.SliceData(rows)), unsafe.Sizeof(rows[0])}
}

// packed is a buffer of values that are width bytes each.
func packed(buffer []byte, width uintptr) cells {
	return cells{unsafe.Pointer(unsafe.SliceData(buffer)), width}
}

func (c cells) shifted(offset uintptr) cells { return cells{unsafe.Add(c.first, offset), c.stride} }
func (c cells) at(row int) unsafe.Pointer    { return unsafe.Add(c.first, uintptr(row)*c.stride) }

// copyCells copies count values. A stride of 0 in from repeats one.
func copyCells[T bool | uint32 | uint64](to, from cells, count int) {
	row := 0
	for ; row+4 <= count; row += 4 {
		target, source := to.at(row), from.at(row)
		*(*T)(target) = *(*T)(source)
		*(*T)(unsafe.Add(target, to.stride)) = *(*T)(unsafe.Add(source, from.stride))
		*(*T)(unsafe.Add(target, 2*to.stride)) = *(*T)(unsafe.Add(source, 2*from.stride))
		*(*T)(unsafe.Add(target, 3*to.stride)) = *(*T)(unsafe.Add(source, 3*from.stride))
	}
	for ; row < count; row++ {
		*(*T)(to.at(row)) = *(*T)(from.at(row))
	}
}

var falseThenTrue = [2]bool{false, true}

func fillCells(to cells, value bool, count int) {
	from := &falseThenTrue[0]
	if value {
		from = &falseThenTrue[1]
	}
	copyCells[bool](to, cells{unsafe.Pointer(from), 0}, count)
}

// view reads a buffer in place, as a type without pointers. Wasm is little-endian, and the arena
// aligns every buffer to 8 bytes.
func view[T any](buffer []byte) []T {
	var value T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer))/unsafe.Sizeof(value))
}

// bytesOf is the reverse of view.
func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), uintptr(len(values))*unsafe.Sizeof(values[0]))
}

// resized reuses a slice's memory if it can. The contents are left over, or zero.
func resized[T any](slice []T, length int) []T {
	if cap(slice) < length {
		return make([]T, length, length+length/4)
	}
	return slice[:length]
}

// counting is 0, 1, 2 and so on. Callers must not change it.
func counting(count int) []uint32 {
	for len(counted) < count {
		counted = append(counted, uint32(len(counted)))
	}
	return counted[:count]
}

var counted []uint32

func isCounting(values []uint32) bool {
	row, differences := 0, uint32(0)
	for ; row+4 <= len(values); row += 4 {
		four, first := (*[4]uint32)(unsafe.Pointer(&values[row])), uint32(row)
		differences |= (four[0] ^ first) | (four[1] ^ (first + 1)) | (four[2] ^ (first + 2)) | (four[3] ^ (first + 3))
	}
	for ; row < len(values); row++ {
		differences |= values[row] ^ uint32(row)
	}
	return differences == 0
}

// hasValue reads a validity buffer, which is empty when no row is null.
func hasValue(validity []byte, row int) bool {
	return len(validity) == 0 || validity[row>>3]>>(row&7)&1 == 1
}

func allValid(count int) []byte { return bytes.Repeat([]byte{0xFF}, (count+7)/8) }

// blobs is a bytes column.
type blobs struct {
	validity []byte
	offsets  []uint32
	data     []byte
}

func blobsOf(column guest.Column) blobs { return blobs{column[0], view[uint32](column[1]), column[2]} }

func (b *blobs) count() int        { return len(b.offsets) - 1 }
func (b *blobs) at(row int) []byte { return b.data[b.offsets[row]:b.offsets[row+1]] }

// blobWriter builds a bytes column, in memory that it keeps from call to call.
type blobWriter struct {
	ends     []uint32
	data     []byte
	nullRows []int
}

func (w *blobWriter) reset() {
	w.ends, w.data, w.nullRows = append(w.ends[:0], 0), w.data[:0], w.nullRows[:0]
}

// end makes a row of what was appended to data since the last.
func (w *blobWriter) end() { w.ends = append(w.ends, uint32(len(w.data))) }

func (w *blobWriter) null() {
	w.nullRows = append(w.nullRows, len(w.ends)-1)
	w.end()
}

func (w *blobWriter) column() guest.Column {
	var validity []byte
	if len(w.nullRows) > 0 {
		validity = allValid(len(w.ends) - 1)
		for _, row := range w.nullRows {
			validity[row>>3] &^= 1 << (row & 7)
		}
	}
	return guest.Column{validity, bytesOf(w.ends), w.data}
}
