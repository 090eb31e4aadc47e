package wasmill

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"wasmill/internal/guest"
)

// Output takes rows, whose fields are named as in [OnRow].
type Output[Row any] struct {
	output
	rows []Row
	// gather copies out of the last row what the author could change later. It is nil if there is nothing such.
	gather func()
}

// NewOutput declares the main output. Use struct{} for one that adds no columns.
func NewOutput[Row any](s *Setup, options ...OutputOption) *Output[Row] {
	o := newOutput[Row](s, "", options)
	s.setMain(&o.output)
	return o
}

// NewSideOutput declares an output that other steps read as STEP.NAME.
func NewSideOutput[Row any](s *Setup, name string, options ...OutputOption) *Output[Row] {
	o := newOutput[Row](s, name, options)
	s.sides = append(s.sides, &o.output)
	return o
}

func (s *Setup) setMain(main *output) {
	if s.main != nil {
		s.accept(errors.New("the operator declares two main outputs; OnBatch and Aggregate each bring their own"))
	}
	s.main = main
}

func newOutput[Row any](s *Setup, name string, options []OutputOption) *Output[Row] {
	fields, err := fieldsOf(reflect.TypeFor[Row]())
	s.accept(err)
	o := &Output[Row]{output: output{name: name, options: options, writers: writersOf(fields)}}
	gathering := slices.DeleteFunc(slices.Clone(o.writers), func(w *writer) bool { return !w.isGatheredByEmit() })
	if len(gathering) > 0 {
		o.gather = func() {
			for _, w := range gathering {
				w.gather(unsafe.Pointer(&o.rows[len(o.rows)-1]))
			}
		}
	}
	o.clear = func() {
		o.rows = o.rows[:0]
		for _, w := range gathering {
			w.reset()
		}
	}
	o.columns = func() ([]guest.Column, error) { return writeRows(o.writers, cellsOf(o.rows), len(o.rows)) }
	return o
}

// Emit adds a row, caused by the row or timer in hand. It copies the row's slices. Call it any number of times.
func (o *Output[Row]) Emit(row Row) {
	o.rows = append(o.rows, row)
	o.parents = append(o.parents, current.row)
	if o.gather != nil {
		callCheaply(o.gather)
	}
}

// callCheaply keeps Emit small enough to inline: the compiler counts a call of a parameter as a third of any other.
func callCheaply(f func()) { f() }

// SetTime gives the row just emitted an event time other than that of its cause. Unless every row
// of the output gets one, declare [Setup.ReadsTime].
func (o *Output[Row]) SetTime(time Timestamp) {
	o.times = append(o.times, mark[Timestamp]{o.lastEmitted(), time})
}

// SetChange gives the row just emitted a change kind. The output must be a [Changelog].
func (o *Output[Row]) SetChange(change Change) {
	if !o.isChangelog {
		panic("a row sets its change kind, but its output is not declared a wasmill.Changelog")
	} else if change > Delete {
		panic(fmt.Sprintf("%d is not a change kind", change))
	}
	o.changes = append(o.changes, mark[Change]{o.lastEmitted(), change})
}

// OutputOption shapes an output. By default it keeps the row, or with timers or several inputs the
// key if there is one, and each of its rows has the change kind of its cause.
type OutputOption struct {
	apply func(*guest.Output) error
}

func keeping(what string) OutputOption {
	return OutputOption{func(o *guest.Output) error { o.Keeps = what; return nil }}
}

func withTrait(trait string) OutputOption {
	return OutputOption{func(o *guest.Output) error { o.Traits = append(o.Traits, trait); return nil }}
}

// KeepRow has the host add every column of the input row. Not with timers.
func KeepRow() OutputOption { return keeping("row") }

// KeepKey has the host add the key's columns.
func KeepKey() OutputOption { return keeping("key") }

// KeepNothing has the host add no column.
func KeepNothing() OutputOption { return keeping("nothing") }

// InsertOnly makes every row an insert, whatever caused it.
func InsertOnly() OutputOption { return withTrait("insert-only") }

// Changelog lets rows set their change kinds, with [Output.SetChange].
func Changelog() OutputOption { return withTrait("changelog") }

// PrimaryKey names the columns that identify a row.
func PrimaryKey(columns ...string) OutputOption {
	return OutputOption{func(o *guest.Output) error { o.PrimaryKey = columns; return nil }}
}

// Rename gives one of the output's columns another name, such as one from the config.
func Rename(field, column string) OutputOption {
	return OutputOption{func(o *guest.Output) error {
		index := slices.IndexFunc(o.Fields, func(f guest.Field) bool { return f.Name == field })
		if index < 0 {
			return fmt.Errorf("the operator renames %q, which is not a column of its output", field)
		}
		o.Fields[index].Name = column
		return nil
	}}
}

// mark is a time or change kind that a row set. They are kept apart, so that other rows pay nothing.
type mark[T any] struct {
	row   int
	value T
}

// output is what does not depend on the type of an output's rows.
type output struct {
	parents               []uint32
	name                  string
	options               []OutputOption
	writers               []*writer
	keepsKey, isChangelog bool
	times                 []mark[Timestamp]
	changes               []mark[Change]
	clear                 func()
	columns               func() ([]guest.Column, error)
}

func (o *output) describe(defaultKeeps string) (guest.Output, error) {
	declared := guest.Output{Name: o.name, Keeps: defaultKeeps}
	for _, w := range o.writers {
		declared.Fields = append(declared.Fields, guest.Field{Name: w.name, Type: w.columnType()})
	}
	for _, option := range o.options {
		if err := option.apply(&declared); err != nil {
			return declared, err
		}
	}
	for i, w := range o.writers {
		w.name = declared.Fields[i].Name
	}
	o.keepsKey, o.isChangelog = declared.Keeps == "key", slices.Contains(declared.Traits, "changelog")
	return declared, nil
}

func (o *output) lastEmitted() int {
	last := len(o.parents) - 1
	if last < 0 || o.parents[last] != current.row {
		panic("the row in hand has emitted nothing to this output; call Emit first")
	}
	return last
}

func (o *output) reset() {
	o.parents, o.times, o.changes = o.parents[:0], o.times[:0], o.changes[:0]
	o.clear()
}

func (o *output) flush(index uint32, effects *guest.Effects) error {
	if len(o.parents) == 0 {
		return nil
	} else if o.parents[0] == noRow {
		return errors.New("a row was emitted with no row in hand; in a batch, call Batch.Seek first")
	} else if o.keepsKey && len(current.slots) == 0 {
		return RowError(int(o.parents[0]), errors.New("a row without a key cannot emit to an output that keeps the key"))
	}
	rows := guest.Rows{Output: index, Count: uint32(len(o.parents)), Changes: o.allChanges()}
	var err error
	if rows.Columns, err = o.columns(); err == nil {
		rows.Times, err = o.allTimes()
	}
	if bad, ok := err.(rowError); ok {
		return RowError(int(o.parents[bad.row]), bad.error)
	} else if err != nil {
		return err
	}
	if len(o.parents) != current.count || !isCounting(o.parents) {
		rows.Parents = bytesOf(o.parents)
	}
	effects.Outputs = append(effects.Outputs, rows)
	return nil
}

// allChanges has a kind for every row once one has set its own: the others take their parents'.
func (o *output) allChanges() []byte {
	if len(o.changes) == 0 {
		return nil
	}
	changes := make([]Change, len(o.parents))
	for row, parent := range o.parents {
		changes[row] = current.changeOf(parent)
	}
	for _, mark := range o.changes {
		changes[mark.row] = mark.value
	}
	return bytesOf(changes)
}

func (o *output) allTimes() ([]byte, error) {
	if len(o.times) == 0 {
		return nil, nil
	}
	times, marks := make([]Timestamp, len(o.parents)), o.times
	for row, parent := range o.parents {
		if int(parent) < len(current.times) {
			times[row] = current.times[parent]
		} else if len(marks) == 0 || marks[0].row != row {
			return nil, RowError(row, errors.New("only some rows set their time; set it on all, or declare Setup.ReadsTime"))
		}
		for ; len(marks) > 0 && marks[0].row == row; marks = marks[1:] {
			times[row] = marks[0].value
		}
	}
	return bytesOf(times), nil
}
