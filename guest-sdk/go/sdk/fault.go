package wasmill

import (
	"fmt"
	"sort"
)

// fault is a value that cannot be read or written. Its methods pass on nil, which is no fault.
type fault struct {
	row int
	// path leads from the column in hand to the value, as in "[2].name".
	path    string
	problem string
}

// inField makes the fault of a struct's field the struct's.
func (f *fault) inField(name string) *fault {
	if f == nil {
		return nil
	}
	return &fault{f.row, "." + name + f.path, f.problem}
}

// inList makes the fault of an item its list's.
func (f *fault) inList(offsets []uint32) *fault {
	if f == nil {
		return nil
	}
	row := sort.Search(len(offsets), func(i int) bool { return int(offsets[i]) > f.row }) - 1
	return &fault{row, fmt.Sprintf("[%d]%s", f.row-int(offsets[row]), f.path), f.problem}
}

// precedes reports whether f is a fault, and in an earlier row than other if that is one.
func (f *fault) precedes(other *fault) bool { return f != nil && (other == nil || f.row < other.row) }

func earlier(first, second *fault) *fault {
	if second.precedes(first) {
		return second
	}
	return first
}
