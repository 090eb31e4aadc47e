package wasmill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// codec turns values of one type into stored bytes and back. Each of its pointers must be to a
// value of the type that it was made for.
type codec struct {
	encode func(out []byte, value unsafe.Pointer) []byte
	// decode takes a value from the front of in. It keeps no part of in, which may be the host's.
	decode func(in []byte, value unsafe.Pointer) (rest []byte, ok bool)
	// isFlat says that a value's memory is its encoding.
	isFlat bool
	holds  reflect.Type
	layout string
}

func (c *codec) decodeAll(stored []byte, value unsafe.Pointer) error {
	if rest, ok := c.decode(stored, value); !ok || len(rest) > 0 {
		return c.unreadable(len(stored))
	}
	return nil
}

func (c *codec) unreadable(length int) error {
	return fmt.Errorf("%d stored bytes are not a %v; a state whose type changes needs a new version", length, c.holds)
}

// encoding is one of the two ways to store a value that every language's SDK shares.
type encoding struct {
	// ordered is for map keys, whose bytes must sort as they do.
	ordered bool
	// within has the types that hold the one in hand.
	within []reflect.Type
	// digits are those in the tag of the struct's field that is in hand.
	digits DecimalDigits
}

var valueEncoding, keyEncoding = encoding{}, encoding{ordered: true}

func (e encoding) codecOf(t reflect.Type) (c codec, err error) {
	if slices.Contains(e.within, t) {
		return c, fmt.Errorf("%v holds itself, so it cannot be stored", t)
	}
	e.within = append(slices.Clip(e.within), t)
	isBytes := t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		c = boolCodec()
	case kind >= reflect.Int && kind <= reflect.Uint64, kind == reflect.Float32, kind == reflect.Float64:
		c = e.numberCodec(t.Size(), kind)
	case t == reflect.TypeFor[Decimal]():
		c = e.numberCodec(t.Size(), reflect.Int)
	case kind == reflect.String, isBytes:
		c = e.blobCodec(isBytes)
	case isNull(t):
		c, err = e.nullCodec(t)
	case kind == reflect.Struct && t.PkgPath() != "time" && t != reflect.TypeFor[Number](), kind == reflect.Array:
		c, err = e.partsCodec(t)
	case kind == reflect.Slice && !e.ordered:
		c, err = e.sliceCodec(t)
	case kind == reflect.Map && !e.ordered:
		c, err = e.mapCodec(t)
	case e.ordered:
		err = fmt.Errorf("%v cannot be a key; use numbers, bool, string, []byte, wasmill.Null or a struct of those", t)
	default:
		err = fmt.Errorf("%v cannot be stored; use numbers, bool, string, wasmill.Timestamp, wasmill.Date, "+
			"wasmill.Null, or structs, slices and maps of those", t)
	}
	if c.holds = t; err == nil && c.layout == "" {
		c.layout = e.plainLayout(t)
	}
	return c, err
}

func boolCodec() codec {
	return codec{
		encode: func(out []byte, value unsafe.Pointer) []byte { return append(out, *(*byte)(value)) },
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			if len(in) == 0 || in[0] > 1 {
				return nil, false
			}
			*(*byte)(value) = in[0]
			return in[1:], true
		},
	}
}

func flatCodec(size uintptr) codec {
	return codec{
		isFlat: true,
		encode: func(out []byte, value unsafe.Pointer) []byte {
			return append(out, unsafe.Slice((*byte)(value), size)...)
		},
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			copied := copy(unsafe.Slice((*byte)(value), size), in)
			return in[copied:], copied == int(size)
		},
	}
}

func (e encoding) numberCodec(size uintptr, kind reflect.Kind) codec {
	if e.ordered {
		return orderedNumberCodec(int(size), kind)
	}
	return flatCodec(size)
}

func takeCount(in []byte) (count int, rest []byte, ok bool) {
	if len(in) < 4 {
		return 0, nil, false
	}
	return int(binary.LittleEndian.Uint32(in)), in[4:], true
}

// blobCodec is for a string, or a slice of bytes, which begins as a string does.
func (e encoding) blobCodec(isBytes bool) codec {
	put, take := appendCounted, takeCounted
	if e.ordered {
		put, take = appendTerminated, takeTerminated
	}
	return codec{
		encode: func(out []byte, value unsafe.Pointer) []byte { return put(out, *(*string)(value)) },
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			blob, rest, ok := take(in)
			if isBytes {
				*(*[]byte)(value) = bytes.Clone(blob)
			} else {
				*(*string)(value) = string(blob)
			}
			return rest, ok
		},
	}
}

func appendCounted(out []byte, blob string) []byte {
	return append(binary.LittleEndian.AppendUint32(out, uint32(len(blob))), blob...)
}

func takeCounted(in []byte) (blob, rest []byte, ok bool) {
	length, rest, ok := takeCount(in)
	if !ok || length > len(rest) {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}

// nullCodec, like the others that hold values, decodes into a zero value.
func (e encoding) nullCodec(t reflect.Type) (codec, error) {
	flag, validOffset := boolCodec(), t.Field(1).Offset
	inner, err := e.codecOf(t.Field(0).Type)
	return codec{
		layout: e.nested("option", inner.layout),
		encode: func(out []byte, value unsafe.Pointer) []byte {
			if !*(*bool)(unsafe.Add(value, validOffset)) {
				return append(out, 0)
			}
			return inner.encode(append(out, 1), value)
		},
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			valid := unsafe.Add(value, validOffset)
			rest, ok := flag.decode(in, valid)
			if !ok || !*(*bool)(valid) {
				return rest, ok
			}
			return inner.decode(rest, value)
		},
	}, err
}

// partsCodec is for a struct or an array.
func (e encoding) partsCodec(t reflect.Type) (codec, error) {
	var types []reflect.Type
	var offsets []uintptr
	repeats, stride := 1, uintptr(0)
	if t.Kind() == reflect.Array {
		types, offsets, repeats, stride = []reflect.Type{t.Elem()}, []uintptr{0}, t.Len(), t.Elem().Size()
	} else {
		for i := range t.NumField() {
			types, offsets = append(types, t.Field(i).Type), append(offsets, t.Field(i).Offset)
		}
	}
	parts, flatBytes, allFlat := make([]codec, len(types)), uintptr(0), true
	for i, part := range types {
		if t.Kind() == reflect.Struct {
			e.digits = digitsOf(t.Field(i))
		}
		var err error
		if parts[i], err = e.codecOf(part); err != nil {
			return codec{}, err
		}
		flatBytes, allFlat = flatBytes+uintptr(repeats)*part.Size(), allFlat && parts[i].isFlat
	}
	layout := e.partsLayout(t, parts)
	if allFlat && flatBytes == t.Size() {
		flat := flatCodec(t.Size())
		flat.layout = layout
		return flat, nil
	}
	return codec{
		layout: layout,
		encode: func(out []byte, value unsafe.Pointer) []byte {
			for item := range repeats {
				for i := range parts {
					out = parts[i].encode(out, unsafe.Add(value, uintptr(item)*stride+offsets[i]))
				}
			}
			return out
		},
		decode: func(in []byte, value unsafe.Pointer) (_ []byte, ok bool) {
			for item := range repeats {
				for i := range parts {
					if in, ok = parts[i].decode(in, unsafe.Add(value, uintptr(item)*stride+offsets[i])); !ok {
						return nil, false
					}
				}
			}
			return in, true
		},
	}, nil
}

func (e encoding) sliceCodec(t reflect.Type) (codec, error) {
	item, err := e.codecOf(t.Elem())
	size := t.Elem().Size()
	// Every slice has the same header, so its items can be found as those of a []byte would.
	itemsOf := func(value unsafe.Pointer) (cells, int) {
		return packed(*(*[]byte)(value), size), len(*(*[]byte)(value))
	}
	return codec{
		layout: e.nested("list", item.layout),
		encode: func(out []byte, value unsafe.Pointer) []byte {
			items, count := itemsOf(value)
			out = binary.LittleEndian.AppendUint32(out, uint32(count))
			for i := range count {
				out = item.encode(out, items.at(i))
			}
			return out
		},
		decode: func(in []byte, value unsafe.Pointer) ([]byte, bool) {
			count, in, ok := takeCount(in)
			if !ok || count > len(in) && size > 0 {
				return nil, false
			} else if count > 0 {
				reflect.NewAt(t, value).Elem().Set(reflect.MakeSlice(t, count, count))
			}
			items, _ := itemsOf(value)
			for i := 0; ok && i < count; i++ {
				in, ok = item.decode(in, items.at(i))
			}
			return in, ok
		},
	}, err
}
