package wasmill

import (
	"encoding/hex"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"
)

// hasBytes also checks that they decode to the value, and that no shorter or longer bytes decode.
func hasBytes[T any](t *testing.T, e encoding, value T, want string) {
	t.Helper()
	c, err := e.codecOf(reflect.TypeFor[T]())
	if err != nil {
		t.Fatal(err)
	}
	encoded := c.encode(nil, unsafe.Pointer(&value))
	if got := hex.EncodeToString(encoded); got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("%v is %s, want %s", value, got, want)
	}
	var back T
	if err := c.decodeAll(encoded, unsafe.Pointer(&back)); err != nil || !reflect.DeepEqual(back, value) {
		t.Errorf("%v came back as %v, %v", value, back, err)
	}
	for length := range len(encoded) + 2 {
		if length != len(encoded) && c.decodeAll(append(encoded, 0)[:length], unsafe.Pointer(new(T))) == nil {
			t.Errorf("%d of the %d bytes of %v were read", length, len(encoded), value)
		}
	}
}

func TestValuesHaveTheBytesOfOtherLanguages(t *testing.T) {
	type padded struct {
		a uint8
		b int32
	}
	hasBytes(t, valueEncoding, [2]int64{1, -2}, "0100000000000000 feffffffffffffff")
	hasBytes(t, valueEncoding, [2]padded{{1, 2}, {3, 4}}, "01 02000000 03 04000000")
	hasBytes(t, valueEncoding, Units(-1), strings.Repeat("ff", 16))
	hasBytes(t, valueEncoding, float32(1), "0000803f")
	hasBytes(t, valueEncoding, []Null[string]{{}, Some("é")}, "02000000 00 01 02000000 c3a9")
	hasBytes(t, valueEncoding, []byte{0, 7}, "02000000 0007")
	hasBytes(t, valueEncoding, map[int8]bool{1: true, -1: false, 0: true}, "03000000 ff00 0001 0101")
	hasBytes(t, valueEncoding, struct{}{}, "")
}

func TestKeysHaveTheBytesOfOtherLanguages(t *testing.T) {
	type pair struct {
		Name string
		Rank Null[uint16]
	}
	hasBytes(t, keyEncoding, Timestamp(math.MinInt64), "0000000000000000")
	hasBytes(t, keyEncoding, int16(1), "8001")
	hasBytes(t, keyEncoding, Units(-2), "7f"+strings.Repeat("ff", 14)+"fe")
	hasBytes(t, keyEncoding, 1.0, "bff0000000000000")
	hasBytes(t, keyEncoding, -1.0, "400fffffffffffff")
	hasBytes(t, keyEncoding, pair{"a\x00", Some[uint16](258)}, "61 00ff 0000 01 0102")
}

func TestTypesWithoutStableBytesAreRefused(t *testing.T) {
	type tree struct{ Children []tree }
	for _, value := range []any{tree{}, time.Time{}, new(int), []any{}, Number{}} {
		if _, err := valueEncoding.codecOf(reflect.TypeOf(value)); err == nil {
			t.Errorf("%T was accepted", value)
		}
	}
	if _, err := keyEncoding.codecOf(reflect.TypeFor[[]int64]()); err == nil {
		t.Error("a slice was accepted as a key")
	}
}
