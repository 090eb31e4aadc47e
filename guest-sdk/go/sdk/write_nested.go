package wasmill

import (
	"unsafe"

	"wasmill/internal/guest"
)

// A list's items lie all over the heap, and the author may change them after Emit. So such values
// are gathered one at a time, into the columns that they will cross in.

func (w *writer) reset() {
	w.present, w.fixed = w.present[:0], w.fixed[:0]
	w.blobs.reset()
	for _, part := range w.parts {
		part.reset()
	}
}

// zeroes stands for a null of any kind but a struct. A slice is the largest of those.
var zeroes [unsafe.Sizeof([]byte{}) / 8]uint64

// gather copies the field out of a row, which is nil under a null struct.
func (w *writer) gather(row unsafe.Pointer) {
	isPresent := row != nil && (!w.nullable || *(*bool)(unsafe.Add(row, w.validOffset)))
	w.present = append(w.present, isPresent)
	var value unsafe.Pointer
	if isPresent {
		value = unsafe.Add(row, w.offset)
	} else if w.kind != kindStruct {
		value = unsafe.Pointer(&zeroes)
	}
	switch w.kind {
	case kindStruct:
		for _, part := range w.parts {
			part.gather(value)
		}
	case kindList:
		// Every slice has the same header, so its items can be found as those of a []byte would.
		list, item := *(*[]byte)(value), w.parts[0]
		items := packed(list, w.width)
		for i := range len(list) {
			item.gather(items.at(i))
		}
		w.blobs.ends = append(w.blobs.ends, uint32(len(item.present)))
	case kindString, kindJSON, kindBytes:
		w.blobs.data = append(w.blobs.data, *(*string)(value)...)
		w.blobs.end()
	default:
		w.fixed = append(w.fixed, unsafe.Slice((*byte)(value), w.width)...)
	}
}

// gathered is the column of all values since the last reset.
func (w *writer) gathered() (guest.Column, *fault) {
	count := len(w.present)
	validity := w.packValidity(cellsOf(w.present), count)
	switch w.kind {
	case kindStruct:
		column := guest.Column{validity}
		for _, part := range w.parts {
			buffers, bad := part.gathered()
			if bad != nil {
				return nil, bad.inField(part.name)
			}
			column = append(column, buffers...)
		}
		return column, nil
	case kindList:
		items, bad := w.parts[0].gathered()
		return append(guest.Column{validity, bytesOf(w.blobs.ends)}, items...), bad.inList(w.blobs.ends)
	case kindString, kindJSON, kindBytes:
		return w.blobColumn(validity)
	}
	return w.writeFixed(packed(w.fixed, w.width), validity, count)
}
