package wasmill

import (
	"reflect"
	"unsafe"
)

// orderedNumberCodec writes a number big-endian, with the bits flipped that make its bytes sort as it does.
func orderedNumberCodec(size int, kind reflect.Kind) codec {
	isFloat := kind == reflect.Float32 || kind == reflect.Float64
	var sign byte
	if isFloat || kind <= reflect.Int64 {
		sign = 0x80
	}
	flips := func(isNegative bool) (first, others byte) {
		if isFloat && isNegative {
			return 0xFF, 0xFF
		}
		return sign, 0
	}
	return codec{
		encode: func(out []byte, value unsafe.Pointer) []byte {
			number := unsafe.Slice((*byte)(value), size)
			flip, others := flips(number[size-1] >= 0x80)
			for i := range size {
				out, flip = append(out, number[size-1-i]^flip), others
			}
			return out
		},
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			if len(in) < size {
				return nil, false
			}
			number := unsafe.Slice((*byte)(value), size)
			flip, others := flips(in[0] < 0x80)
			for i := range size {
				number[size-1-i], flip = in[i]^flip, others
			}
			return in[size:], true
		},
	}
}

// appendTerminated escapes zeros, so that no key's bytes are the start of another's.
func appendTerminated(out []byte, blob string) []byte {
	for i := range len(blob) {
		if out = append(out, blob[i]); blob[i] == 0 {
			out = append(out, 0xFF)
		}
	}
	return append(out, 0, 0)
}

func takeTerminated(in []byte) (blob, rest []byte, ok bool) {
	for i := 0; i+1 < len(in); i++ {
		if in[i] == 0 && in[i+1] == 0 {
			return blob, in[i+2:], true
		}
		if blob = append(blob, in[i]); in[i] == 0 {
			i++
		}
	}
	return nil, nil, false
}
