package wasmill

import (
	"bytes"
	"reflect"
	"unsafe"

	"wasmill/internal/guest"
)

// Value is one T for each key. It starts as the zero value, and setting it back to that deletes it.
// It is decoded once a batch, and written back only if its bytes changed.
type Value[T any] struct {
	values []T
	valueTable
}

// NewValue declares a value state. The other SDKs call theirs "state" unless told otherwise.
func NewValue[T any](s *Setup, name string, options ...StateOption) *Value[T] {
	v := &Value[T]{}
	if s.addState(&v.state, name, "value", reflect.TypeFor[T](), options) {
		v.zero = v.codec.encode(nil, unsafe.Pointer(new(T)))
	}
	v.state.flush = v.writeChanges
	v.state.load = func(stored blobs) error {
		if slot, err := v.decode(stored); err != nil {
			return current.firstRowOf(slot, err)
		}
		return nil
	}
	return v
}

// Get points at the value of the key in hand, to read or change. Do not keep the pointer past the call.
func (v *Value[T]) Get() *T { return &v.values[current.slot()] }

// At is Get for one row of a [Batch].
func (v *Value[T]) At(row int) *T { return &v.values[current.slotOf(row)] }

// Renew writes the key's value back even if it is unchanged, which restarts its time to live.
func (v *Value[T]) Renew() {
	slot := current.slot()
	if len(v.renewed) == 0 {
		v.renewed = make([]bool, len(v.values))
	}
	v.renewed[slot] = true
}

func (v *Value[T]) zeroValues(count int) {
	v.values = resized(v.values, count)
	clear(v.values)
	v.cells, v.count = cellsOf(v.values), count
}

func (v *Value[T]) decode(stored blobs) (badSlot int, err error) {
	v.zeroValues(stored.count())
	return v.read(stored)
}

// valueTable moves a call's values between the host's column and a slice of them.
type valueTable struct {
	state
	cells cells
	count int
	// zero is the encoding of the zero value.
	zero    []byte
	stored  blobs
	renewed []bool
	// before has the values as they came, if they are whole words.
	before  []uint64
	slots   []uint32
	written blobWriter
}

// words is the values' memory, if that is their encoding and can be handled 8 bytes at a time.
func (t *valueTable) words() (all []uint64, each int) {
	if !t.codec.isFlat || t.cells.stride%8 != 0 || t.cells.stride == 0 {
		return nil, 0
	}
	each = int(t.cells.stride / 8)
	return unsafe.Slice((*uint64)(t.cells.first), t.count*each), each
}

func (t *valueTable) read(stored blobs) (badSlot int, err error) {
	t.stored, t.renewed = stored, nil
	words, each := t.words()
	if each == 0 {
		for slot := range t.count {
			if hasValue(stored.validity, slot) {
				if err := t.codec.decodeAll(stored.at(slot), t.cells.at(slot)); err != nil {
					return slot, err
				}
			}
		}
		return 0, nil
	}
	// Runs of stored values lie together on both sides, so each is one copy.
	memory, size := bytesOf(words), 8*each
	for slot := 0; slot < t.count; slot++ {
		first := slot
		for slot < t.count && int(stored.offsets[slot+1]-stored.offsets[slot]) == size {
			slot++
		}
		if slot > first {
			copy(memory[first*size:], stored.data[stored.offsets[first]:stored.offsets[slot]])
		}
		if slot < t.count && hasValue(stored.validity, slot) {
			return slot, t.codec.unreadable(len(stored.at(slot)))
		}
	}
	for slot := 0; slot < t.count && len(stored.validity) > 0; slot++ {
		// What lies under a null means nothing, even if it has a value's length.
		if !hasValue(stored.validity, slot) && stored.offsets[slot+1] != stored.offsets[slot] {
			clear(words[slot*each:][:each])
		}
	}
	t.before = append(t.before[:0], words...)
	return 0, nil
}

func (t *valueTable) writeChanges(effects *guest.Effects) {
	t.slots = t.slots[:0]
	t.written.reset()
	if words, each := t.words(); each > 0 {
		t.writeChangedWords(words, each)
	} else {
		t.writeChangedBytes()
	}
	if len(t.slots) > 0 {
		writes := guest.ValueWrites{State: t.index, Slots: bytesOf(t.slots), Values: t.written.column()}
		effects.Values = append(effects.Values, writes)
	}
}

func (t *valueTable) writeChangedWords(words []uint64, each int) {
	t.written.data = resized(t.written.data, 8*len(words))
	t.written.ends = resized(t.written.ends, t.count+1)
	t.written.ends[0] = 0
	t.slots = resized(t.slots, t.count)
	out, before, ends, slots := view[uint64](t.written.data), t.before[:len(words)], t.written.ends, t.slots
	used, writes := 0, 0
	for slot := range slots {
		var changed, nonzero uint64
		for i := range each {
			word := words[slot*each+i]
			out[used+i] = word
			changed, nonzero = changed|(word^before[slot*each+i]), nonzero|word
		}
		if changed == 0 && (len(t.renewed) == 0 || !t.renewed[slot]) {
			continue
		} else if nonzero == 0 {
			t.written.nullRows = append(t.written.nullRows, writes)
		} else {
			used += each
		}
		slots[writes], ends[writes+1] = uint32(slot), uint32(8*used)
		writes++
	}
	t.slots, t.written.ends, t.written.data = slots[:writes], ends[:writes+1], t.written.data[:8*used]
}

func (t *valueTable) writeChangedBytes() {
	w := &t.written
	for slot := range t.count {
		before, start := t.zero, len(w.data)
		if hasValue(t.stored.validity, slot) {
			before = t.stored.at(slot)
		}
		w.data = t.codec.encode(w.data, t.cells.at(slot))
		if bytes.Equal(w.data[start:], before) && (len(t.renewed) == 0 || !t.renewed[slot]) {
			w.data = w.data[:start]
			continue
		} else if bytes.Equal(w.data[start:], t.zero) {
			w.data = w.data[:start]
			w.null()
		} else {
			w.end()
		}
		t.slots = append(t.slots, uint32(slot))
	}
}

// store is every value, none null.
func (t *valueTable) store() guest.Column {
	t.written.reset()
	for slot := range t.count {
		t.written.data = t.codec.encode(t.written.data, t.cells.at(slot))
		t.written.end()
	}
	return t.written.column()
}
