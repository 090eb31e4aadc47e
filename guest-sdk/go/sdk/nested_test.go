package wasmill

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"wasmill/internal/guest"
)

// over sets an operator up over one column, called "c".
func over(columnType string, declare func(*Setup)) (guest.Instance, string) {
	guest.Setups = []any{func(s *Setup) error { declare(s); return nil }}
	fields := []guest.Field{{Name: "later", Type: "map<string, int64>"}, {Name: "c", Type: columnType}}
	built, problem := build("{}", []guest.Input{{Name: "input", Fields: fields}})
	if problem != nil {
		return nil, *problem
	}
	return built, ""
}

func reading[T any](s *Setup) { OnRow(s, ignore[struct{ C T }]) }

func readAll[T any](t *testing.T, columnType string, count uint32, column guest.Column) (all []T, _ *guest.Failure) {
	t.Helper()
	built, problem := over(columnType, func(s *Setup) {
		OnRow(s, func(_ *Context, row struct{ C T }) error { all = append(all, row.C); return nil })
	})
	if problem != "" {
		t.Fatal(problem)
	}
	_, failure := built.Process(0, guest.Call{Count: count, Columns: []guest.Column{column}})
	return all, failure
}

// writeBothWays gives values by rows and as a whole column, twice each, and expects the same of all four.
func writeBothWays[T any](t *testing.T, values ...T) (columnType string, _ guest.Column, _ *guest.Failure) {
	t.Helper()
	byRows, _ := over("bool", func(s *Setup) {
		out := NewOutput[struct{ C T }](s)
		OnRow(s, func(cx *Context, _ struct{}) error { out.Emit(struct{ C T }{values[cx.row]}); return nil })
	})
	whole, _ := over("bool", func(s *Setup) {
		out := GiveColumn[T](s, "c")
		OnBatch(s, func(batch *Batch) error { copy(out.Make(batch.Len()), values); return nil })
	})
	call := guest.Call{Count: uint32(len(values))}
	want, wantFailure := byRows.Process(0, call)
	for _, built := range []guest.Instance{whole, whole, byRows} {
		if got, failure := built.Process(0, call); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(failure, wantFailure) {
			t.Errorf("got %v, %v; want %v, %v", got, failure, want, wantFailure)
		}
	}
	if wantFailure != nil {
		return "", nil, wantFailure
	}
	return byRows.Manifest().Outputs[0].Fields[0].Type, want.Outputs[0].Columns[0], nil
}

func offsets(values ...uint32) []byte { return bytesOf(values) }

func expectFailure(t *testing.T, failure *guest.Failure, row uint32, want string) {
	t.Helper()
	if failure == nil || failure.Row.Some() != row || !strings.Contains(failure.Message, want) {
		t.Errorf("got %v, want %q in row %d", failure, want, row)
	}
}

type lineItem struct {
	Due   Null[Date]
	Price []Decimal `decimal:"3,1"`
	Flags [][]Null[bool]
	Inner Null[struct {
		Note JSON `wasmill:"a \"b\", <c>: é"`
		Raw  []byte
	}]
	Size Number
}

func TestNestedValuesComeBackAsTheyWereWritten(t *testing.T) {
	full := lineItem{Due: Some[Date](-719162), Price: []Decimal{Units(-999), Units(5)}, Size: Float(1.5)}
	full.Flags = [][]Null[bool]{nil, {Some(true), {}, Some(false)}}
	full.Inner.Valid, full.Inner.V.Note, full.Inner.V.Raw = true, `"é"`, []byte{0, 255}
	want := []Null[[]Null[lineItem]]{
		Some([]Null[lineItem]{Some(full), {}, Some(lineItem{Size: Float(0)})}), {}, {Valid: true},
		Some([]Null[lineItem]{{}, {}, {}, {}, {}, {}, Some(full)}),
	}
	columnType, column, failure := writeBothWays(t, want...)
	if failure != nil {
		t.Fatal(failure)
	}
	if got, failure := readAll[Null[[]Null[lineItem]]](t, columnType, 4, column); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, failure, want)
	}
}

func TestListsStructsAndDatesHaveTheBoundarysLayout(t *testing.T) {
	type event struct {
		On Date `wasmill:"on day"`
	}
	columnType, column, _ := writeBothWays(t, Some([]Null[event]{Some(event{-1}), {V: event{9}}}), Null[[]Null[event]]{})
	want := guest.Column{{1}, offsets(0, 2, 2), {1}, {1}, bytesOf([]Date{-1, 0})}
	if columnType != `list<struct<"on day": date>>` || !reflect.DeepEqual(column, want) {
		t.Errorf("got %s, %v", columnType, column)
	}
	if _, column, _ := writeBothWays[Date](t, 1, -2, 3); !reflect.DeepEqual(column[1], bytesOf([]Date{1, -2, 3})) {
		t.Errorf("got %v", column)
	}
}

func TestFieldsAreReadByNameAndWhatLiesUnderANullIsIgnored(t *testing.T) {
	const columnType = `list<struct<"x\\": list<struct<d: decimal(4,1), s: string>>, m: int64, n: int64>>`
	skipped := guest.Column{nil, offsets(0, 0, 0, 0, 0), nil, nil, nil, nil, offsets(0), nil}
	column := append(guest.Column{{0b101}, offsets(0, 1, 2, 4), {0b1011}}, skipped...)
	column = append(column, nil, bytesOf([]int64{1, 2, 3, 4}), []byte{0b1001}, bytesOf([]int64{5, 6, 7, 8}))
	type item struct{ N, M int64 }
	got, failure := readAll[Null[[]Null[item]]](t, columnType, 3, column)
	want := []Null[[]Null[item]]{Some([]Null[item]{Some(item{5, 1})}), {}, Some([]Null[item]{{}, Some(item{8, 4})})}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, failure)
	}
	_, failure = readAll[[]Null[item]](t, columnType, 3, column)
	expectFailure(t, failure, 1, `column "c" is null`)
	_, failure = readAll[Null[[]item]](t, columnType, 3, column)
	expectFailure(t, failure, 2, `column "c[0]" is null`)
	column[len(column)-2][0] = 0b0001
	_, failure = readAll[Null[[]Null[item]]](t, columnType, 3, column)
	expectFailure(t, failure, 2, `column "c[1].n" is null`)
}

func TestAValueThatItsFieldCannotHoldIsNamedByItsPath(t *testing.T) {
	_, _, failure := writeBothWays(t, []lineItem{{}}, nil, []lineItem{{}, {Price: []Decimal{Units(1), Units(2), Units(1000)}}})
	expectFailure(t, failure, 2, `column "c[1].price[2]" has too many digits for decimal(3,1)`)
	_, _, failure = writeBothWays(t, [][]string{{"a"}}, [][]string{nil, {"\xc3", "\xa9"}})
	expectFailure(t, failure, 1, `column "c[1][0]" is not UTF-8`)
}

func TestEmitCopiesSlices(t *testing.T) {
	built, _ := over("bool", func(s *Setup) {
		out, reused := NewOutput[struct{ C [][]byte }](s), [][]byte{{0}}
		OnRow(s, func(*Context, struct{}) error {
			reused[0][0]++
			out.Emit(struct{ C [][]byte }{reused})
			return nil
		})
	})
	effects, _ := built.Process(0, guest.Call{Count: 3})
	if data := effects.Outputs[0].Columns[0][4]; string(data) != "\x01\x02\x03" {
		t.Errorf("got %v", data)
	}
}

type tree struct{ Children []tree }

func TestNestedDeclarationsThatCannotWorkAreRefusedByPath(t *testing.T) {
	type deepest = [][][][][][][][][][][][][][][][]int64
	for want, declare := range map[string]func(*Setup){
		`field "cost" of column "c[]", which has "qty"`:                 reading[[]struct{ Cost int64 }],
		`column "c[].qty" is int64, but the operator reads it as date`:  reading[[]struct{ Qty Date }],
		`is list<struct<qty: int64>>, but the operator reads it as str`: reading[struct{ Qty int64 }],
		`column "c[]" is struct<qty: int64>, but`:                       reading[deepest],

		"nest at most 16 deep":             reading[[]deepest],
		"Children of wasmill.tree: a col":  reading[tree],
		"needs a field":                    reading[[]struct{}],
		"no column has the type time.Time": func(s *Setup) { GiveColumn[[]time.Time](s, "c") },
	} {
		if _, problem := over("list<struct<qty: int64>>", declare); !strings.Contains(problem, want) {
			t.Errorf("got %q, want %q", problem, want)
		}
	}
	if _, problem := over("struct<a: list<uuid>, b: bool>", reading[struct{ B bool }]); !strings.Contains(problem, "list<uuid>") {
		t.Errorf("got %q", problem)
	}
}

func TestDatesAreDaysOfTheTimesOwnCalendar(t *testing.T) {
	evening := time.Date(1969, 12, 31, 23, 0, 0, 0, time.FixedZone("", -5*3600))
	if DateOf(evening) != -1 || DateOf(evening.UTC()) != 0 || Date(19782).String() != "2024-02-29" {
		t.Error("the days are wrong")
	}
	var config struct{ From Date }
	if err := (&Setup{config: `{"from": "2024-02-29"}`}).Config(&config); err != nil || config.From != 19782 {
		t.Errorf("got %v, %v", config, err)
	}
	const last Date = 1<<31 - 1
	if DateOf(last.Time()) != last || guard(func() error { DateOf(last.Time().AddDate(0, 0, 1)); return nil }) == nil {
		t.Error("the range is wrong")
	}
}
