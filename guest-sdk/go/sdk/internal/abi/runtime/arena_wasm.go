package runtime

import "unsafe"

const minChunkBytes = 256 << 10

var (
	// Each is at least half as large as all before it, so these outlast a 4 GiB memory.
	chunks [32]struct {
		start unsafe.Pointer
		size  uintptr
	}
	arenaBytes uintptr
	// What empty lists point at: the end of a chunk could be a free part of Go's heap.
	nothing uint64
	started bool
)

func init() { started = true }

// Go's heap assumes that nobody else grows the memory, so the arena grows through the runtime.
//
//go:linkname sbrk runtime.sbrk
func sbrk(bytes uintptr) unsafe.Pointer

// The host resizes only strings that it has to transcode, and ours are UTF-8 on both sides.
//
//go:wasmexport cabi_realloc
//go:nosplit
func allocateForHost(_ unsafe.Pointer, _, _, size uintptr) unsafe.Pointer {
	if size == 0 {
		return unsafe.Pointer(&nothing)
	}
	if !started {
		// The WASI adapter takes its stack and state while Go starts, and keeps them.
		return grow(size)
	}
	size = (size + 7) &^ 7
	for ; ; next = (Position{chunk: next.chunk + 1}) {
		chunk := &chunks[next.chunk]
		if chunk.size == 0 {
			chunk.size = max(size, arenaBytes/2, minChunkBytes)
			chunk.start = grow(chunk.size)
			arenaBytes += chunk.size
		}
		if size <= chunk.size-next.used {
			next.used += size
			return unsafe.Add(chunk.start, next.used-size)
		}
	}
}

//go:nosplit
func grow(bytes uintptr) unsafe.Pointer {
	memory := sbrk(bytes)
	if memory == nil {
		abort()
	}
	return memory
}

// A trap, which the host reports as a refusal of memory.
//
//go:linkname abort runtime.abort
func abort()
