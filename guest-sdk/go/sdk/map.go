package wasmill

import (
	"iter"
	"reflect"
	"unsafe"

	"wasmill/internal/guest"
)

// Map is an ordered map in the host, under the key in hand or, if broadcast, shared by all keys.
// Only the entries that are used cross the boundary, and reads see every earlier write.
// Map[K, struct{}] is a set.
type Map[K, V any] struct {
	state
	overlay
	keys codec
	// These are being encoded or decoded. As locals they would be allocated each time.
	key      K
	value    V
	keyBytes []byte
}

// NewMap declares a map under each key.
func NewMap[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return newMap[K, V](s, name, "map", options)
}

// NewBroadcastMap declares one map for all keys. Any row reads it; only rows of a broadcast input change it.
func NewBroadcastMap[K, V any](s *Setup, name string, options ...StateOption) *Map[K, V] {
	return newMap[K, V](s, name, "broadcast", options)
}

func newMap[K, V any](s *Setup, name, kind string, options []StateOption) *Map[K, V] {
	m := &Map[K, V]{}
	s.addState(&m.state, name, kind, reflect.TypeFor[V](), options)
	var err error
	m.keys, err = keyEncoding.codecOf(reflect.TypeFor[K]())
	s.accept(err)
	m.Traits = append(m.Traits, "key-layout:"+m.keys.layout)
	m.overlay = overlay{stateIndex: m.index, hostGet: guest.Get, hostRange: guest.Range, hostSmall: guest.ReadSmallMaps}
	m.load = func(blobs) error { m.reset(); return nil }
	m.flush = m.writeChanges
	return m
}

// Get gives the value under key, and whether there is one. The first Get of an entry in a batch calls the host.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	stored, found := m.get(m.slotToRead(), m.encodeKey(key))
	if !found {
		return value, false
	}
	return mustDecode(&m.codec, stored, &m.value), true
}

// Set stores a copy of value under key.
func (m *Map[K, V]) Set(key K, value V) {
	m.value = value
	m.put(m.slotToWrite(), m.encodeKey(key), entry{m.codec.encode(nil, unsafe.Pointer(&m.value)), true})
}

// Delete removes the entry under key, if there is one.
func (m *Map[K, V]) Delete(key K) { m.put(m.slotToWrite(), m.encodeKey(key), entry{}) }

// Clear removes every entry.
func (m *Map[K, V]) Clear() { m.clearSlot(m.slotToWrite()) }

// Keys chooses part of a [Map]. The zero value is all of it, least key first.
type Keys[K any] struct {
	// From is the least key wanted, and Before the first that is not.
	From, Before Null[K]
	// Reverse goes from the greatest key down.
	Reverse bool
}

// All is every entry, least key first.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return m.Range(Keys[K]{}) }

// Range fetches pages of entries as the loop goes. The loop may change the map, and sees the changes ahead of it.
func (m *Map[K, V]) Range(keys Keys[K]) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		scan := guest.Scan{Slot: m.slotToRead(), HasEnd: keys.Before.Valid, Reverse: keys.Reverse}
		if keys.From.Valid {
			scan.Start = string(m.encodeKey(keys.From.V))
		}
		if keys.Before.Valid {
			scan.End = string(m.encodeKey(keys.Before.V))
		}
		for walk := m.walk(scan); ; {
			next, found := walk.next()
			if !found || !yield(mustDecode(&m.keys, []byte(next.Key), &m.key), mustDecode(&m.codec, next.Value, &m.value)) {
				return
			}
		}
	}
}

// encodeKey's result lasts until its next call.
func (m *Map[K, V]) encodeKey(key K) []byte {
	m.key = key
	m.keyBytes = m.keys.encode(m.keyBytes[:0], unsafe.Pointer(&m.key))
	return m.keyBytes
}

func mustDecode[T any](c *codec, stored []byte, scratch *T) (value T) {
	*scratch = value
	if err := c.decodeAll(stored, unsafe.Pointer(scratch)); err != nil {
		panic(err)
	}
	return *scratch
}

func (st *state) slotToRead() uint32 {
	if st.Kind != "broadcast" {
		return current.slot()
	} else if current.count == 0 {
		panic("a map can be used only while rows or timers are handled")
	}
	return 0
}

func (st *state) slotToWrite() uint32 {
	if st.Kind == "broadcast" && !current.isBroadcast {
		panic("only a row of a broadcast input may change broadcast state")
	}
	return st.slotToRead()
}
