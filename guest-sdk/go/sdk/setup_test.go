package wasmill

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
)

func setUp(config string, setup func(*Setup) error) (guest.Instance, string) {
	guest.Setups = []any{setup}
	fields := []guest.Field{{Name: "name", Type: "string"}, {Name: "price", Type: "decimal(10,2)"}}
	built, problem := build(config, []guest.Input{{Name: "input", Fields: fields, Key: fields[:1]}})
	if problem != nil {
		return nil, *problem
	}
	return built, ""
}

func ignore[Row any](*Context, Row) error { return nil }

func TestDeclarationsThatCannotWorkAreRefusedByName(t *testing.T) {
	type otherScale struct {
		Price Decimal `decimal:"10,3"`
	}
	keep := func(old int64) (int64, error) { return old, nil }
	for want, declare := range map[string]func(*Setup){
		`reads column "cost", but "input" gives it "name", "price"`: func(s *Setup) { OnInput(s, "input", ignore[struct{ Cost int64 }]) },

		"string, but the operator reads it as int64": func(s *Setup) { ReadKey[int64](s, 0) },
		"reads it as decimal(10,3)":                  func(s *Setup) { OnInput(s, "input", ignore[otherScale]) },
		"a Decimal needs a precision":                func(s *Setup) { NewOutput[struct{ Price Decimal }](s) },
		"no column has the type int32":               func(s *Setup) { NewOutput[struct{ N int32 }](s) },
		"reads key column 1":                         func(s *Setup) { ReadKey[string](s, 1) },
		`input "rules" is missing`:                   func(s *Setup) { OnInput(s, "rules", ignore[struct{}]) },
		"two handlers":                               func(s *Setup) { OnRow(s, ignore[struct{}]) },
		`binds "value"`:                              func(s *Setup) { s.Bind("value", "price") },
		`renames "a"`:                                func(s *Setup) { NewOutput[struct{}](s, Rename("a", "b")) },
		"needs event time":                           func(s *Setup) { s.ReadsTime() },
		"never calls their OnFire":                   func(s *Setup) { NewTimers[struct{}](s) },
		"gives int64, but the state holds string":    func(s *Setup) { NewValue[string](s, "a", Migrates(2, keep)) },
		"a version is named twice":                   func(s *Setup) { NewValue[int64](s, "a", Migrates(1, keep)) },
		"time to live must be above zero":            func(s *Setup) { NewValue[int64](s, "a", TTL(0, EventTime)) },
		"panic: there is no key here":                func(s *Setup) { NewValue[int64](s, "a").Get() },
	} {
		_, problem := setUp("{}", func(s *Setup) error { OnRow(s, ignore[struct{}]); declare(s); return nil })
		if !strings.Contains(problem, want) {
			t.Errorf("got %q, want %q", problem, want)
		}
	}
}

func TestConfigNamesTheKeyAtFault(t *testing.T) {
	for config, want := range map[string]string{
		`{"max-gap": "1s"}`:              "",
		`{"max_gap": "1s", "n": 3}`:      "",
		`{}`:                             `the config lacks "max-gap"`,
		`{"max-gap": "1"}`:               `config key "max-gap": "1" is not a duration`,
		`{"max-gap": "1s", "n": "3"}`:    `config key "n": expected int64, but got string`,
		`{"max-gap": "1s", "limit": 10}`: `config key "limit" is unknown; the operator takes "max-gap", "n"`,
	} {
		var target struct {
			MaxGap Span
			Limit  int64 `json:"n,omitzero"`
		}
		err := (&Setup{config: config}).Config(&target)
		if want == "" && (err != nil || target.MaxGap != Second) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gave %v, want %q", config, err, want)
		}
	}
}

// T is int64 for the path by words, and int32 for the other.
func writesOnlyWhatChanged[T int32 | int64](t *testing.T) {
	encode := func(values ...T) guest.Column {
		var column blobWriter
		column.reset()
		for _, value := range values {
			if value == 0 {
				column.null()
			} else {
				column.data = append(column.data, bytesOf([]T{value})...)
				column.end()
			}
		}
		return column.column()
	}
	built, _ := setUp("{}", func(s *Setup) error {
		state := NewValue[T](s, "state")
		OnBatch(s, func(batch *Batch) error {
			*state.At(1) = 0
			*state.At(3) += 3
			*state.At(4) += 4
			batch.Seek(5)
			state.Renew()
			return nil
		})
		return nil
	})
	process := func(stored guest.Column) (guest.Effects, *guest.Failure) {
		keyed := guest.Keyed{Count: 6, Slots: bytesOf(counting(6)), Values: []guest.Column{stored}}
		return built.Process(0, guest.Call{Count: 6, Keyed: keyed})
	}
	effects, _ := process(encode(7, 8, 0, 0, 10, 11))
	want := []guest.ValueWrites{{Slots: bytesOf([]uint32{1, 3, 4, 5}), Values: encode(0, 3, 14, 11)}}
	if !reflect.DeepEqual(effects.Values, want) {
		t.Errorf("got %v, want %v", effects.Values, want)
	}
	short := encode(7, 8, 0, 0, 10, 11)
	view[uint32](short[1])[6]--
	if _, failure := process(short); failure == nil || failure.Row.Some() != 5 || !strings.Contains(failure.Message, "stored bytes") {
		t.Errorf("a short value gave %v", failure)
	}
}

func TestOnlyChangedOrRenewedValuesAreWrittenAndZeroDeletes(t *testing.T) {
	t.Run("words", writesOnlyWhatChanged[int64])
	t.Run("bytes", writesOnlyWhatChanged[int32])
}

func TestStringsOutliveTheHostsBuffers(t *testing.T) {
	var kept string
	built, _ := setUp("{}", func(s *Setup) error {
		OnRow(s, func(_ *Context, row struct{ Name string }) error { kept = row.Name; return nil })
		return nil
	})
	data := []byte("ada")
	built.Process(0, guest.Call{Count: 1, Columns: []guest.Column{{nil, bytesOf([]uint32{0, 3}), data}}})
	if clear(data); kept != "ada" {
		t.Errorf("the string became %q", kept)
	}
}

func TestABatchBlamesOnlyTheRowThatItNames(t *testing.T) {
	failed := errors.New("failed")
	for name, test := range map[string]struct {
		fail func() error
		want types.Option[uint32]
	}{
		"named":        {func() error { return fmt.Errorf("wrapped: %w", RowError(2, failed)) }, types.Some[uint32](2)},
		"out of range": {fail: func() error { return RowError(3, failed) }},
		"unnamed":      {fail: func() error { return failed }},
		"panic":        {fail: func() error { panic(failed) }},
	} {
		built, _ := setUp("{}", func(s *Setup) error {
			OnBatch(s, func(batch *Batch) error { batch.Seek(1); return test.fail() })
			return nil
		})
		if _, failure := built.Process(0, guest.Call{Count: 3}); failure == nil || failure.Row != test.want {
			t.Errorf("%s: got %v", name, failure)
		}
	}
}
