package wasmill

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"wasmill/internal/guest"
)

func keysInScan(entries map[string]string, scan guest.Scan) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool {
		return key < scan.Start || scan.HasEnd && key >= scan.End
	})
	if scan.Reverse {
		slices.Reverse(keys)
	}
	return keys
}

func overlayOn(stored map[string]string) *overlay {
	return &overlay{
		hostSmall: func(uint32) [][]guest.Entry { return nil },
		hostGet: func(_, _ uint32, key string) ([]byte, bool) {
			value, found := stored[key]
			return []byte(value), found
		},
		hostRange: func(_ uint32, scan guest.Scan) (page []guest.Entry, more bool) {
			keys := keysInScan(stored, scan)
			for _, key := range keys[:min(3, len(keys))] {
				page = append(page, guest.Entry{Key: key, Value: []byte(stored[key])})
			}
			return page, len(keys) > len(page)
		},
	}
}

func TestReadsSeeEveryEarlierWriteEvenDuringAScan(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		anyKey := func() string { return fmt.Sprint(random.IntN(40)) }
		model := map[string]string{}
		for range 20 {
			model[anyKey()] = "stored"
		}
		o := overlayOn(maps.Clone(model))
		write := func() {
			for range random.IntN(4) {
				if key, choice := anyKey(), random.IntN(100); choice == 0 {
					o.clearSlot(1)
					clear(model)
				} else if choice < 40 {
					o.put(1, []byte(key), entry{})
					delete(model, key)
				} else {
					model[key] = fmt.Sprint(choice)
					o.put(1, []byte(key), entry{[]byte(model[key]), true})
				}
			}
		}
		for range 5 {
			key := anyKey()
			if value, found := o.get(1, []byte(key)); string(value) != model[key] || found != (model[key] != "") {
				t.Fatalf("seed %d: %s is %q, want %q", seed, key, value, model[key])
			}
			rest := guest.Scan{Slot: 1, Start: anyKey(), End: anyKey(), HasEnd: random.IntN(2) == 0, Reverse: random.IntN(2) == 0}
			for w := o.walk(rest); ; {
				write()
				got, found := w.next()
				want := keysInScan(model, rest)
				if found != (len(want) > 0) || found && (got.Key != want[0] || string(got.Value) != model[want[0]]) {
					t.Fatalf("seed %d: got %q, want the first of %q", seed, got, want)
				} else if !found {
					break
				} else if rest.Reverse {
					rest.End, rest.HasEnd = got.Key, true
				} else {
					rest.Start = got.Key + "\x00"
				}
			}
		}
	}
}
