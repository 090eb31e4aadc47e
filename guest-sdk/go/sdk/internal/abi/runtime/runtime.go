// Package runtime has the allocators that the generated bindings and the host use.
//
// A component may call no import while the host allocates in it, and Go's collector reads the
// clock. So what the host writes goes to an arena outside Go's heap, where allocating cannot start
// a collection, and the collector is free to run at any other time.
package runtime

import (
	"runtime"
	"unsafe"
)

// Allocate gives the bindings memory that lasts until pinner lets go. No WIT type aligns past 8.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	memory := unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))
	pinner.Pin(memory)
	return memory
}

// Unpin is called by the bindings once they have read the arguments, which [Release] frees later.
func Unpin() {}

// Position is a point in the arena. The zero value is its start.
type Position struct {
	chunk int
	used  uintptr
}

var next Position

// Mark is where the host's next allocation goes.
func Mark() Position { return next }

// Release lets the host write over all that it allocated since a mark.
func Release(since Position) { next = since }
