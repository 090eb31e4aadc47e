package guest

import (
	"bytes"
	"encoding/binary"
	"strings"

	abi "wasmill/internal/abi/runtime"
	"wasmill/internal/abi/types"
	maps "wasmill/internal/wit/wasmill_operator_maps"
	smallmaps "wasmill/internal/wit/wasmill_operator_small_maps"
	telemetry "wasmill/internal/wit/wasmill_operator_telemetry"
)

// Get reads one entry of a map as it was when the call began.
func Get(state, slot uint32, key string) (value []byte, found bool) {
	// Answers are copied out at once, so that a call's many reads take no more room than one.
	defer abi.Release(abi.Mark())
	offsets := binary.LittleEndian.AppendUint32(make([]byte, 4, 8), uint32(len(key)))
	answer := maps.Get(state, binary.LittleEndian.AppendUint32(nil, slot), Column{nil, offsets, []byte(key)})
	return bytes.Clone(answer[2]), len(answer[0]) == 0 || answer[0][0]&1 == 1
}

// Range reads one page of a map as it was when the call began.
func Range(state uint32, scan Scan) (entries []Entry, more bool) {
	defer abi.Release(abi.Mark())
	wanted := maps.Scan{Slot: scan.Slot, Start: []byte(scan.Start), Reverse: scan.Reverse, Limit: scan.Limit}
	if scan.HasEnd {
		wanted.End = types.Some([]byte(scan.End))
	}
	page := maps.Range(state, []maps.Scan{wanted})[0]
	return entriesOf(page.Keys, page.Values), page.More
}

// ReadSmallMaps reads a state's small maps as they were when the call began. Each slot has its entries, or else nil.
func ReadSmallMaps(state uint32) [][]Entry {
	defer abi.Release(abi.Mark())
	answer := smallmaps.ReadAll(state)
	entries, slots := entriesOf(answer.Keys, answer.Values), make([][]Entry, len(answer.Whole))
	for slot, isWhole := range answer.Whole {
		if isWhole == 1 {
			slots[slot] = entries[offset(answer.Starts, slot):offset(answer.Starts, slot+1)]
		}
	}
	return slots
}

func offset(offsets []byte, index int) uint32 { return binary.LittleEndian.Uint32(offsets[4*index:]) }

// entriesOf copies two columns. The result is never nil.
func entriesOf(keyColumn, valueColumn Column) []Entry {
	keys, values := string(keyColumn[2]), bytes.Clone(valueColumn[2])
	entries := make([]Entry, len(keyColumn[1])/4-1)
	for i := range entries {
		entries[i].Key = keys[offset(keyColumn[1], i):offset(keyColumn[1], i+1)]
		entries[i].Value = values[offset(valueColumn[1], i):offset(valueColumn[1], i+1)]
	}
	return entries
}

// A string that is not UTF-8 would trap at the boundary.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func Log(level uint8, message string)  { telemetry.Log(level, text(message)) }
func Count(name string, amount uint64) { telemetry.Count(text(name), amount) }
func Gauge(name string, value float64) { telemetry.Gauge(text(name), value) }
