package wasmill

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"wasmill/internal/guest"
)

// finish checks the declarations against the inputs, and makes the manifest.
func (s *Setup) finish() (*instance, error) {
	if err := errors.Join(s.checkShape(), s.checkInputs()); err != nil {
		return nil, err
	}
	built := &instance{Setup: s, manifest: guest.Manifest{Traits: s.traits}}
	for _, input := range s.inputs {
		route, reads, err := s.routeOf(input)
		if err != nil {
			return nil, err
		}
		built.routes, built.manifest.Reads = append(built.routes, route), append(built.manifest.Reads, reads)
	}
	if s.main == nil {
		NewOutput[struct{}](s)
	}
	built.outputs = append([]*output{s.main}, s.sides...)
	for _, out := range built.outputs {
		declared, err := out.describe(s.defaultKeeps())
		if err != nil {
			return nil, err
		}
		built.manifest.Outputs = append(built.manifest.Outputs, declared)
	}
	for _, state := range s.states {
		built.manifest.States = append(built.manifest.States, state.State)
	}
	return built, nil
}

func (s *Setup) checkShape() error {
	switch {
	case guest.IsAggregate && s.aggregate == nil:
		return errors.New("a module of package aggregate must call wasmill.Aggregate")
	case !guest.IsAggregate && s.aggregate != nil:
		return errors.New("a module that calls wasmill.Aggregate must be exported by package aggregate, not operator")
	case s.aggregate != nil && (len(s.states) > 1 || len(s.sides) > 0 || len(s.keys) > 0 || s.timers != nil):
		return errors.New("an aggregate has no state but its accumulator, and no key, timers or side outputs")
	case len(s.handlers) == 0:
		return errors.New("the operator handles no rows; call wasmill.OnRow, OnInput or OnBatch")
	case s.timers != nil && s.timers.fire == nil:
		return errors.New("the operator declares timers, but never calls their OnFire")
	case s.batch != nil && !s.batch.isHandled:
		return errors.New("the operator declares whole columns, but never calls wasmill.OnBatch")
	}
	for _, bound := range slices.Sorted(maps.Keys(s.bindings)) {
		hasField := func(h *handler) bool {
			return slices.ContainsFunc(h.fields, func(f field) bool { return f.name == bound })
		}
		if !slices.ContainsFunc(s.handlers, hasField) {
			return fmt.Errorf("the operator binds %q, which is not a column of its row", bound)
		}
	}
	return nil
}

func (s *Setup) checkInputs() error {
	isKeyed := s.aggregate == nil && (s.timers != nil || len(s.keys) > 0 ||
		slices.ContainsFunc(s.states, func(state *state) bool { return state.Kind != "broadcast" }))
	for _, input := range s.inputs {
		switch {
		case input.IsBroadcast:
		case isKeyed && len(input.Key) == 0:
			return fmt.Errorf("the operator is keyed, but input %q has no key; add `key-by`", input.Name)
		case slices.Contains(s.traits, "reads-time") && !input.HasEventTime:
			return fmt.Errorf("the operator needs event time, but input %q has none; set `event-time` on its source",
				input.Name)
		}
	}
	for _, name := range s.inputNames() {
		if !slices.ContainsFunc(s.inputs, func(input Input) bool { return input.Name == name }) {
			return fmt.Errorf("input %q is missing; under `inputs` the operator takes %s", name, quoted(s.inputNames()))
		}
	}
	return nil
}

func (s *Setup) inputNames() (names []string) {
	for _, h := range s.handlers {
		if h.input != "" {
			names = append(names, h.input)
		}
	}
	return names
}

// route is how one input's columns reach its handler.
type route struct {
	*handler
	readers []reader
}

// routeOf also gives the columns that cross the boundary, each once.
func (s *Setup) routeOf(input Input) (r route, reads []string, err error) {
	for _, h := range s.handlers {
		if h.input == input.Name || h.input == "" && r.handler == nil {
			r.handler = h
		}
	}
	if r.handler == nil {
		return r, nil, fmt.Errorf("the operator has no input %q; it takes %s", input.Name, quoted(s.inputNames()))
	}
	var names []string
	for _, column := range input.Columns {
		names = append(names, column.Name)
	}
	for _, f := range r.fields {
		name, isBound := s.bindings[f.name]
		if !isBound {
			name = f.name
		}
		found := slices.Index(names, name)
		if found < 0 {
			return r, nil, fmt.Errorf("the operator reads column %q, but %q gives it %s", name, input.Name, quoted(names))
		}
		read, err := readerOf(f, input.Columns[found])
		if err != nil {
			return r, nil, err
		} else if !slices.Contains(reads, name) {
			reads = append(reads, name)
		}
		read.index = slices.Index(reads, name)
		r.readers = append(r.readers, read)
	}
	return r, reads, nil
}

func (s *Setup) defaultKeeps() string {
	switch {
	case s.aggregate != nil:
		return "key"
	case len(s.inputs) == 1 && s.timers == nil:
		return "row"
	case slices.ContainsFunc(s.inputs, func(input Input) bool { return len(input.Key) == 0 && !input.IsBroadcast }):
		return "nothing"
	}
	return "key"
}
