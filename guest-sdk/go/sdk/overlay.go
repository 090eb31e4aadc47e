package wasmill

import (
	"slices"
	"strings"

	"wasmill/internal/guest"
)

// A scan asks for few entries at first, as many stop after one, and for more each time it runs out.
const firstPageEntries, maxPageEntries = 4, 1024

// overlay is a call's writes to one map state, laid over what the host stored before the call.
type overlay struct {
	stateIndex uint32
	hostGet    func(state, slot uint32, key string) ([]byte, bool)
	hostRange  func(state uint32, scan guest.Scan) ([]guest.Entry, bool)
	hostSmall  func(state uint32) [][]guest.Entry
	// small has the small maps by slot, once they have been asked for.
	small    [][]guest.Entry
	hasSmall bool
	// layers has one for each slot up to the last that was used, and nil for those that were not.
	layers         []*layer
	slots          []uint32
	keys, newBytes blobWriter
}

type entry struct {
	value   []byte
	present bool
}

// layer is one slot's map.
type layer struct {
	// cleared says that what the host stores is gone.
	cleared bool
	// fetched has the host's answers, so that none is asked for twice.
	written, fetched map[string]entry
	// order has the keys of written. The first inOrder are sorted, which is put off until a scan.
	order   []string
	inOrder int
}

func (o *overlay) reset() {
	clear(o.layers)
	o.layers, o.small, o.hasSmall = o.layers[:0], nil, false
}

// smallMap gives all that the host stores for a slot, or nil if that is too much to have crossed with the others.
func (o *overlay) smallMap(slot uint32) []guest.Entry {
	if !o.hasSmall {
		o.small, o.hasSmall = o.hostSmall(o.stateIndex), true
	}
	if int(slot) < len(o.small) {
		return o.small[slot]
	}
	return nil
}

func search(entries []guest.Entry, key string) (int, bool) {
	return slices.BinarySearchFunc(entries, key, func(e guest.Entry, key string) int { return strings.Compare(e.Key, key) })
}

func (o *overlay) layer(slot uint32) *layer {
	for len(o.layers) <= int(slot) {
		o.layers = append(o.layers, nil)
	}
	if o.layers[slot] == nil {
		o.layers[slot] = &layer{}
	}
	return o.layers[slot]
}

func (o *overlay) get(slot uint32, key []byte) ([]byte, bool) {
	l := o.layer(slot)
	known, found := l.written[string(key)]
	if found || l.cleared {
		return known.value, known.present
	}
	if small := o.smallMap(slot); small != nil {
		for _, stored := range small {
			if stored.Key == string(key) {
				return stored.Value, true
			}
		}
		return nil, false
	}
	if known, found = l.fetched[string(key)]; !found {
		if l.fetched == nil {
			l.fetched = map[string]entry{}
		}
		key := string(key)
		known.value, known.present = o.hostGet(o.stateIndex, slot, key)
		l.fetched[key] = known
	}
	return known.value, known.present
}

func (o *overlay) put(slot uint32, keyBytes []byte, value entry) {
	l, key := o.layer(slot), string(keyBytes)
	if l.written == nil {
		l.written = map[string]entry{}
	}
	if l.written[key] = value; len(l.written) > len(l.order) {
		l.order = append(l.order, key)
	}
}

func (o *overlay) clearSlot(slot uint32) { *o.layer(slot) = layer{cleared: true} }

func (o *overlay) writeChanges(effects *guest.Effects) {
	keys, values := &o.keys, &o.newBytes
	keys.reset()
	values.reset()
	o.slots = o.slots[:0]
	for slot, l := range o.layers {
		if l == nil {
			continue
		} else if l.cleared {
			o.slots = append(o.slots, uint32(slot))
			keys.null()
			values.null()
		}
		for _, key := range l.order {
			o.slots, keys.data = append(o.slots, uint32(slot)), append(keys.data, key...)
			keys.end()
			if written := l.written[key]; written.present {
				values.data = append(values.data, written.value...)
				values.end()
			} else {
				values.null()
			}
		}
	}
	o.reset()
	if len(o.slots) > 0 {
		effects.Maps = append(effects.Maps,
			guest.MapWrites{State: o.stateIndex, Slots: bytesOf(o.slots), Keys: keys.column(), Values: values.column()})
	}
}

// sortedKeys merges the keys written since the last scan into the others, from the back.
func (l *layer) sortedKeys() []string {
	if l.inOrder < len(l.order) {
		added := slices.Clone(l.order[l.inOrder:])
		slices.Sort(added)
		for i, end := len(added)-1, l.inOrder; i >= 0; i-- {
			place, _ := slices.BinarySearch(l.order[:end], added[i])
			copy(l.order[place+i+1:], l.order[place:end])
			l.order[place+i], end = added[i], place
		}
		l.inOrder = len(l.order)
	}
	return l.order
}

// walk goes through a range of one map, merging the host's pages with the writes made so far.
type walk struct {
	overlay *overlay
	layer   *layer
	// rest is the keys not yet passed.
	rest guest.Scan
	page []guest.Entry
	// more says that the host may have entries past page.
	more bool
}

func (o *overlay) walk(scan guest.Scan) *walk {
	scan.Limit = firstPageEntries
	page := o.smallMap(scan.Slot)
	w := &walk{overlay: o, layer: o.layer(scan.Slot), rest: scan, more: page == nil}
	if scan.HasEnd {
		end, _ := search(page, scan.End)
		page = page[:end]
	}
	first, _ := search(page, scan.Start)
	if w.page = page[first:]; scan.Reverse {
		w.page = slices.Clone(w.page)
		slices.Reverse(w.page)
	}
	return w
}

func (w *walk) next() (guest.Entry, bool) {
	if w.layer.cleared {
		w.page, w.more = nil, false
	}
	for !w.rest.HasEnd || w.rest.Start < w.rest.End {
		if len(w.page) == 0 && w.more {
			w.page, w.more = w.overlay.hostRange(w.overlay.stateIndex, w.rest)
			w.rest.Limit = min(4*w.rest.Limit, maxPageEntries)
		}
		key, nearest, found := w.takeNearest()
		if !found {
			break
		} else if w.rest.Reverse {
			w.rest.End, w.rest.HasEnd = key, true
		} else {
			w.rest.Start = key + "\x00"
		}
		if nearest.present {
			return guest.Entry{Key: key, Value: nearest.value}, true
		}
	}
	return guest.Entry{}, false
}

// takeNearest gives the next key of the page or of the writes, which win a tie and may hold a deletion.
func (w *walk) takeNearest() (key string, nearest entry, found bool) {
	key, found = w.nearestWritten()
	if len(w.page) > 0 {
		if paged := w.page[0]; found && paged.Key == key {
			w.page = w.page[1:]
		} else if !found || (paged.Key < key) != w.rest.Reverse {
			w.page = w.page[1:]
			return paged.Key, entry{paged.Value, true}, true
		}
	}
	return key, w.layer.written[key], found
}

func (w *walk) nearestWritten() (string, bool) {
	keys := w.layer.sortedKeys()
	first, _ := slices.BinarySearch(keys, w.rest.Start)
	end := len(keys)
	if w.rest.HasEnd {
		end, _ = slices.BinarySearch(keys, w.rest.End)
	}
	if first >= end {
		return "", false
	} else if w.rest.Reverse {
		return keys[end-1], true
	}
	return keys[first], true
}
