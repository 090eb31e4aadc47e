package wasmill

import (
	"errors"
	"reflect"
	"slices"
	"unsafe"

	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
)

// Timers are the operator's timers. A key has at most one for each clock, time and tag.
type Timers[Tag any] struct {
	timerQueue
	codec codec
	// tag is the one being encoded or decoded, which as a local would be allocated each time.
	tag Tag
}

// Timer is one that is due.
type Timer[Tag any] struct {
	Clock Clock
	Time  Timestamp
	Tag   Tag
}

// NewTimers declares that the operator sets timers. Tag is any type that a [Value] can hold, or
// struct{} for none.
func NewTimers[Tag any](s *Setup) *Timers[Tag] {
	t := &Timers[Tag]{}
	var err error
	t.codec, err = valueEncoding.codecOf(reflect.TypeFor[Tag]())
	s.accept(err)
	if s.timers != nil {
		s.accept(errors.New("the operator declares timers twice; tell them apart by their tags"))
	}
	t.hasEventTime = slices.ContainsFunc(s.inputs, func(input Input) bool { return input.HasEventTime })
	s.timers = &t.timerQueue
	s.declare("sets-timers")
	s.declare("groups-timers")
	return t
}

// OnFire has handle called for each timer once its clock reaches its time, in time order for each key.
func (t *Timers[Tag]) OnFire(handle func(cx *Context, timer Timer[Tag]) error) {
	t.fire = func(clock Clock, tags blobs) error {
		var zero Tag
		for i, time := range current.times {
			current.row, t.tag = uint32(i), zero
			if err := t.codec.decodeAll(tags.at(i), unsafe.Pointer(&t.tag)); err != nil {
				return err
			} else if err := handle(&current, Timer[Tag]{clock, time, t.tag}); err != nil {
				return err
			}
		}
		return nil
	}
}

// Set sets a timer for the key in hand.
func (t *Timers[Tag]) Set(clock Clock, time Timestamp, tag Tag) { t.write(clock, time, tag, 0) }

// Delete deletes the key's timer of that clock, time and tag, if it has one.
func (t *Timers[Tag]) Delete(clock Clock, time Timestamp, tag Tag) {
	t.write(clock, time, tag, deletesTimer)
}

// The bits of an action.
const onProcessingTime, deletesTimer = 1, 2

func (t *Timers[Tag]) write(clock Clock, time Timestamp, tag Tag, action byte) {
	if clock != EventTime {
		action |= onProcessingTime
	} else if !t.hasEventTime {
		panic("an event-time timer needs event time; set `event-time` on the source")
	}
	t.slots, t.times, t.actions = append(t.slots, current.slot()), append(t.times, time), append(t.actions, action)
	t.tag = tag
	t.tags.data = t.codec.encode(t.tags.data, unsafe.Pointer(&t.tag))
	t.tags.end()
}

// timerQueue has the timers that a call sets and deletes.
type timerQueue struct {
	slots        []uint32
	times        []Timestamp
	actions      []byte
	tags         blobWriter
	hasEventTime bool
	fire         func(clock Clock, tags blobs) error
}

func (q *timerQueue) reset() {
	q.slots, q.times, q.actions = q.slots[:0], q.times[:0], q.actions[:0]
	q.tags.reset()
}

func (q *timerQueue) flush(effects *guest.Effects) {
	if len(q.slots) > 0 {
		effects.Timers = types.Some(guest.TimerWrites{
			Slots: bytesOf(q.slots), Times: bytesOf(q.times), Actions: q.actions, Tags: q.tags.column(),
		})
	}
}
