package wasmill

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"wasmill/internal/guest"
)

// Setup has an operator's config and inputs, and takes its declarations.
//
// The operator is set up when a job is checked, and again in every fresh instance. It must declare
// the same each time. A declaration that cannot work refuses the job once the set-up returns.
type Setup struct {
	config string
	inputs []Input
	// problem is the first that a declaration met.
	problem  error
	finished bool

	bindings map[string]string
	traits   []string
	handlers []*handler
	// main is nil until it is declared.
	main      *output
	sides     []*output
	states    []*state
	counters  []*Counter
	keys      []func(keys []guest.Column, count int)
	timers    *timerQueue
	batch     *Batch
	aggregate aggregator
}

// Field is a column's name, and its type as a job file spells it.
type Field struct{ Name, Type string }

// Input is one input of the step.
type Input struct {
	// Name is its name under inputs in the job file, or "input".
	Name string
	// Columns are those that the operator may read, and Key those of its key, if it has one.
	Columns, Key []Field
	HasEventTime bool
	// IsChangelog says that its rows may be other than inserts.
	IsChangelog bool
	// IsBroadcast says that every subtask gets every row.
	IsBroadcast bool
}

// Inputs are the step's inputs. There is at least one.
func (s *Setup) Inputs() []Input { return slices.Clone(s.inputs) }

// Bind has the field that would read the column called field read another, such as one from the config.
func (s *Setup) Bind(field, column string) { s.declaring().bindings[field] = column }

// ReadsTime asks for each row's event time. Inputs without it are refused, unless they are broadcast.
func (s *Setup) ReadsTime() { s.declare("reads-time") }

// TakesRetractions says that the operator handles UpdateBefore and Delete rows. Otherwise a changelog is refused.
func (s *Setup) TakesRetractions() { s.declare("takes-retractions") }

// OrderMatters says that the result depends on the order of rows, so that the planner keeps it.
func (s *Setup) OrderMatters() { s.declare("order-matters") }

func (s *Setup) declare(trait string) {
	if !slices.Contains(s.declaring().traits, trait) {
		s.traits = append(s.traits, trait)
	}
}

func (s *Setup) declaring() *Setup {
	if s.finished {
		panic("the set-up is over; declare everything before it returns")
	}
	return s
}

// accept notes the outcome of a declaration.
func (s *Setup) accept(err error) bool {
	if s.declaring().problem == nil {
		s.problem = err
	}
	return err == nil
}

// handler takes the rows of an input.
type handler struct {
	// input is empty if it takes any.
	input  string
	fields []field
	run    func(readers []reader, columns []guest.Column) error
}

// OnRow has handle called for each row of every input that [OnInput] does not name.
//
// Each field of Row reads the column of its name in snake_case, or the one in its tag, such as
// `wasmill:"dep_delay"`. The tag "-" leaves a field out. No other column enters the sandbox.
func OnRow[Row any](s *Setup, handle func(cx *Context, row Row) error) { OnInput(s, "", handle) }

// OnInput is [OnRow] for one of several inputs, by its name in the job file.
func OnInput[Row any](s *Setup, input string, handle func(cx *Context, row Row) error) {
	fields, err := fieldsOf(reflect.TypeFor[Row]())
	s.accept(err)
	var rows []Row
	s.addHandler(&handler{input, fields, func(readers []reader, columns []guest.Column) error {
		rows = resized(rows, current.count)
		if err := readRows(readers, cellsOf(rows), columns, len(rows)); err != nil {
			return err
		}
		return handleRows(rows, handle)
	}})
}

//go:noinline
func handleRows[Row any](rows []Row, handle func(*Context, Row) error) error {
	for i := range rows {
		current.row = uint32(i)
		if err := handle(&current, rows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Setup) addHandler(h *handler) {
	if slices.ContainsFunc(s.declaring().handlers, func(other *handler) bool { return other.input == h.input }) {
		s.accept(errors.New("the operator declares two handlers for one input"))
	}
	s.handlers = append(s.handlers, h)
}

func init() { guest.Build = build }

func build(config string, inputs []guest.Input) (guest.Instance, *string) {
	s := &Setup{config: strings.Clone(config), bindings: map[string]string{}}
	for _, input := range inputs {
		s.inputs = append(s.inputs, inputOf(input))
	}
	var built *instance
	failure := guard(func() (err error) {
		if len(guest.Setups) != 1 {
			return errors.New("the module must call Export once, from func init; func main never runs")
		} else if len(inputs) == 0 {
			return errors.New("the step has no input")
		} else if err := guest.Setups[0].(func(*Setup) error)(s); err != nil {
			return err
		} else if s.problem != nil {
			return s.problem
		}
		built, err = s.finish()
		s.finished = true
		return err
	})
	if failure != nil {
		return nil, &failure.Message
	}
	return built, nil
}

// inputOf copies the host's strings, which last only as long as the call.
func inputOf(input guest.Input) Input {
	fields := func(given []guest.Field) (copied []Field) {
		for _, field := range given {
			copied = append(copied, Field{strings.Clone(field.Name), strings.Clone(field.Type)})
		}
		return copied
	}
	return Input{
		Name:         strings.Clone(input.Name),
		Columns:      fields(input.Fields),
		Key:          fields(input.Key),
		HasEventTime: slices.Contains(input.Traits, "event-time"),
		IsChangelog:  slices.Contains(input.Traits, "changelog"),
		IsBroadcast:  slices.Contains(input.Traits, "broadcast"),
	}
}

// Key is one column of the key.
type Key[T any] struct {
	reader   reader
	values   []T
	validity []byte
}

// ReadKey asks for a column of the key, by its position in key-by. A Decimal needs its [Digits].
func ReadKey[T any](s *Setup, position int, digits ...DecimalDigits) *Key[T] {
	s.declare("reads-key")
	k := &Key[T]{}
	f, err := wholeField[T]("key", digits)
	if !s.accept(err) {
		return k
	}
	for _, input := range s.inputs {
		if len(input.Key) == 0 {
			continue
		} else if position < 0 || position >= len(input.Key) {
			s.accept(fmt.Errorf("the operator reads key column %d, counting from 0, but the key of input %q has %d",
				position, input.Name, len(input.Key)))
		} else {
			k.reader, err = readerOf(f, input.Key[position])
			s.accept(err)
		}
	}
	s.keys = append(s.keys, func(keys []guest.Column, count int) {
		if k.values = resized(k.values, count); count > 0 {
			k.reader.read(cellsOf(k.values), keys[position], count, nil)
			k.validity = keys[position][0]
		}
	})
	return k
}

// Get is its value for the row or timer in hand.
func (k *Key[T]) Get() T { return k.At(int(current.row)) }

// At is its value for one row of a [Batch].
func (k *Key[T]) At(row int) T {
	slot := current.slotOf(row)
	if !k.reader.nullable && !hasValue(k.validity, int(slot)) {
		panic(k.reader.nullError(""))
	}
	return k.values[slot]
}
