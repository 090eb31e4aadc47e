package wasmill

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func hasLayout[T any](t *testing.T, want string) {
	t.Helper()
	if c, err := valueEncoding.codecOf(reflect.TypeFor[T]()); err != nil || c.layout != want {
		t.Errorf("%v has the layout %s, %v; want %s", reflect.TypeFor[T](), c.layout, err, want)
	}
}

func TestEveryTypeHasALayout(t *testing.T) {
	type cents int32
	hasLayout[bool](t, "bool")
	hasLayout[int](t, "int64")
	hasLayout[int8](t, "int8")
	hasLayout[int16](t, "int16")
	hasLayout[cents](t, "int32")
	hasLayout[uint](t, "uint64")
	hasLayout[byte](t, "uint8")
	hasLayout[uint16](t, "uint16")
	hasLayout[uint32](t, "uint32")
	hasLayout[float32](t, "float32")
	hasLayout[float64](t, "float64")
	hasLayout[Timestamp](t, "timestamp")
	hasLayout[Date](t, "date")
	hasLayout[Span](t, "duration")
	// It counts nanoseconds, so it must not pass for a Span.
	hasLayout[time.Duration](t, "int64")
	hasLayout[Decimal](t, "decimal")
	hasLayout[string](t, "string")
	hasLayout[JSON](t, "json")
	hasLayout[[]byte](t, "bytes")
	hasLayout[struct{}](t, "tuple<>")
	hasLayout[[2][3]byte](t, "array<array<uint8, 3>, 2>")
	hasLayout[[]Null[string]](t, "list<option<string>>")
	hasLayout[map[Timestamp]struct{}](t, "set<timestamp>")
	hasLayout[map[string][]struct{ A, B uint64 }](t, "map<string, list<struct<a: uint64, b: uint64>>>")
}

func TestFieldsAreNamedAsColumnsAre(t *testing.T) {
	hasLayout[struct {
		FirstSeen, HTTPStatus int64
		hidden, Größe, _      bool
	}](t, "struct<first_seen: int64, http_status: int64, hidden: bool, größe: bool, _: bool>")
	hasLayout[struct {
		A bool `wasmill:"dep_delay"`
		B bool `wasmill:"-"`
		C bool `wasmill:"a \"b\",\n"`
	}](t, `struct<dep_delay: bool, b: bool, "a \"b\",\n": bool>`)
}

func TestADecimalHasTheDigitsOfItsOwnField(t *testing.T) {
	hasLayout[struct {
		A Null[Decimal] `decimal:"10, 2"`
		B Decimal
		C struct{ D Decimal } `decimal:"5,1"`
		E Decimal             `decimal:"40,2"`
	}](t, "struct<a: option<decimal(10,2)>, b: decimal, c: struct<d: decimal>, e: decimal>")
}

func TestWhatIsNestedTooDeepIsOpaque(t *testing.T) {
	deep := reflect.TypeFor[bool]()
	for range 32 {
		deep = reflect.SliceOf(deep)
	}
	for innermost, holds := range map[string]reflect.Type{"bool": deep, "opaque": reflect.SliceOf(deep)} {
		c, _ := valueEncoding.codecOf(holds)
		if want := strings.Repeat("list<", 32) + innermost + strings.Repeat(">", 32); c.layout != want {
			t.Errorf("got %s, want %s", c.layout, want)
		}
	}
}

func TestEachStateDeclaresItsLayouts(t *testing.T) {
	type totals struct{ Count, Sum int64 }
	built, problem := setUp("{}", func(s *Setup) error {
		OnRow(s, ignore[struct{}])
		NewValue[totals](s, "state", Version(3), AlsoReads(2),
			Migrates(1, func(sum int32) (totals, error) { return totals{1, int64(sum)}, nil }), TTL(Hour, EventTime))
		NewMap[Timestamp, struct{}](s, "set", TTL(Hour, EventTime), TTL(Hour, ProcessingTime))
		NewBroadcastMap[struct{ Name Null[string] }, float64](s, "prices")
		return nil
	})
	if problem != "" {
		t.Fatal(problem)
	}
	var got [][]string
	for _, state := range built.Manifest().States {
		got = append(got, state.Traits)
	}
	want := [][]string{
		{"layout:struct<count: int64, sum: int64>", "layout-1:int32", "event-time-ttl"},
		{"layout:tuple<>", "key-layout:timestamp"},
		{"layout:float64", "key-layout:struct<name: option<string>>"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
