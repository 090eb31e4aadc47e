package wasmill

import (
	"fmt"

	"wasmill/internal/guest"
)

// instance serves the host's calls. The host replaces it after any failure.
type instance struct {
	*Setup
	manifest guest.Manifest
	routes   []route
	outputs  []*output
}

func (i *instance) Manifest() guest.Manifest { return i.manifest }

func (i *instance) Process(input uint32, rows guest.Call) (guest.Effects, *guest.Failure) {
	begin(&rows)
	current.isBroadcast = i.inputs[input].IsBroadcast
	route := &i.routes[input]
	return i.transact(&rows.Keyed, func() error { return route.run(route.readers, rows.Columns) })
}

func (i *instance) Fire(processingTime bool, tags guest.Column, timers guest.Call) (guest.Effects, *guest.Failure) {
	begin(&timers)
	clock := EventTime
	if processingTime {
		clock = ProcessingTime
	}
	return i.transact(&timers.Keyed, func() error {
		if i.timers == nil {
			return fmt.Errorf("a timer is due, but the operator declares none")
		}
		return i.timers.fire(clock, blobsOf(tags))
	})
}

func begin(call *guest.Call) {
	current = Context{
		row:     noRow,
		count:   int(call.Count),
		slots:   view[uint32](call.Keyed.Slots),
		times:   view[Timestamp](call.Times),
		changes: view[Change](call.Changes),
		clocks:  call.Clocks,
	}
}

// transact loads the keys' state, runs the handler and gathers all that it did.
func (i *instance) transact(keyed *guest.Keyed, handle func() error) (effects guest.Effects, failure *guest.Failure) {
	failure = i.counted(func() error {
		if err := i.load(keyed); err != nil {
			return err
		} else if err := handle(); err != nil {
			return err
		}
		current.row = noRow
		for index, out := range i.outputs {
			if err := out.flush(uint32(index), &effects); err != nil {
				return err
			}
		}
		for _, state := range i.states {
			state.flush(&effects)
		}
		if i.timers != nil {
			i.timers.flush(&effects)
		}
		return nil
	})
	return effects, failure
}

func (i *instance) load(keyed *guest.Keyed) error {
	for _, out := range i.outputs {
		out.reset()
	}
	if i.timers != nil {
		i.timers.reset()
	}
	for _, read := range i.keys {
		read(keyed.Keys, int(keyed.Count))
	}
	values := keyed.Values
	for _, state := range i.states {
		stored := blobs{offsets: counting(1)}
		if state.Kind == "value" && keyed.Count > 0 {
			stored, values = blobsOf(values[0]), values[1:]
		}
		if err := state.load(stored); err != nil {
			return err
		}
	}
	return nil
}

// counted guards a call, and sends its counts only if it succeeds, so that a row that is run again counts once.
func (i *instance) counted(body func() error) *guest.Failure {
	failure := guard(body)
	for _, counter := range i.counters {
		if counter.pending > 0 && failure == nil {
			guest.Count(counter.name, counter.pending)
		}
		counter.pending = 0
	}
	return failure
}

func (i *instance) Migrate(state, fromVersion uint32, values guest.Column) (guest.Column, *guest.Failure) {
	old := blobsOf(values)
	current.count = old.count()
	var migrated blobWriter
	migrated.reset()
	failure := guard(func() (err error) {
		convert := i.states[state].migrations[fromVersion]
		for row := range old.count() {
			current.row = uint32(row)
			if migrated.data, err = convert(migrated.data, old.at(row)); err != nil {
				return err
			}
			migrated.end()
		}
		return nil
	})
	return migrated.column(), failure
}

func (i *instance) Add(rows guest.Call, accumulators guest.Column) (guest.Column, *guest.Failure) {
	begin(&rows)
	route := &i.routes[0]
	return i.accumulate(func() error {
		if slot, err := i.aggregate.load(blobsOf(accumulators)); err != nil {
			return current.firstRowOf(slot, err)
		}
		return route.run(route.readers, rows.Columns)
	})
}

func (i *instance) Merge(parts guest.Column, targets []byte, count uint32) (guest.Column, *guest.Failure) {
	current.count = int(count)
	return i.accumulate(func() error { return i.aggregate.merge(blobsOf(parts), view[uint32](targets)) })
}

func (i *instance) accumulate(body func() error) (guest.Column, *guest.Failure) {
	if failure := i.counted(body); failure != nil {
		return nil, failure
	}
	return i.aggregate.store(), nil
}

func (i *instance) Finish(accumulators guest.Column) (columns []guest.Column, failure *guest.Failure) {
	stored := blobsOf(accumulators)
	current.count = stored.count()
	failure = i.counted(func() (err error) {
		i.main.reset()
		if slot, err := i.aggregate.load(stored); err != nil {
			return RowError(slot, err)
		} else if err := i.aggregate.finish(); err != nil {
			return err
		}
		current.row = noRow
		columns, err = i.main.columns()
		return err
	})
	return columns, failure
}
