package wasmill

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"wasmill/internal/abi/types"
	"wasmill/internal/guest"
)

// Context describes the row or timer in hand.
type Context struct {
	// row is noRow when the call as a whole is in hand.
	row         uint32
	count       int
	slots       []uint32
	times       []Timestamp
	changes     []Change
	clocks      guest.Clocks
	isBroadcast bool
}

const noRow = ^uint32(0)

// current is global because an instance serves one call at a time, and a fixed address is the cheapest to reach.
var current = Context{row: noRow}

// Time is the row's event time, which needs [Setup.ReadsTime], or the timer's time.
func (cx *Context) Time() Timestamp {
	if int(cx.row) >= len(cx.times) {
		panic(errNoTime)
	}
	return cx.times[cx.row]
}

// Change is the row's change kind. It is always Insert without [Setup.TakesRetractions].
func (cx *Context) Change() Change { return cx.changeOf(cx.row) }

// Watermark is the event time that the step has reached: a row at or before it is late.
func (cx *Context) Watermark() Timestamp { return Timestamp(cx.clocks.Watermark) }

// Now is the wall clock when the batch began.
func (cx *Context) Now() Timestamp { return Timestamp(cx.clocks.Now) }

func (cx *Context) changeOf(row uint32) Change {
	if int(row) >= len(cx.changes) {
		return Insert
	}
	return cx.changes[row]
}

func (cx *Context) slotOf(row int) uint32 {
	if uint(row) >= uint(len(cx.slots)) {
		panic(errNoKey)
	}
	return cx.slots[row]
}

func (cx *Context) slot() uint32 { return cx.slotOf(int(cx.row)) }

// firstRowOf blames a problem with what a key stores on the first row that has the key.
func (cx *Context) firstRowOf(slot int, err error) error {
	for row, other := range cx.slots {
		if int(other) == slot {
			return RowError(row, err)
		}
	}
	return err
}

var (
	errNoTime = errors.New("there is no event time here; declare Setup.ReadsTime, and ask on a row that is not broadcast")
	errNoKey  = errors.New("there is no key here; keyed state and timers are for a timer or a row that is not " +
		"broadcast, and a batch must name its row")
)

type rowError struct {
	row int
	error
}

func (e rowError) Unwrap() error { return e.error }

// RowError lets an [OnBatch] handler say which row failed, which saves the host from searching for it.
func RowError(row int, err error) error {
	if err == nil {
		return nil
	}
	return rowError{row, err}
}

// guard runs the author's code, and turns an error or a panic into the failure of the row in hand.
func guard(body func() error) (failure *guest.Failure) {
	finished := false
	defer func() {
		if !finished {
			failure = failureOf(fmt.Sprintf("panic: %v\n\n%s", recover(), trace()), int(current.row))
		}
		current = Context{row: noRow}
	}()
	if err := body(); err != nil {
		row := int(current.row)
		if blamed, ok := errors.AsType[rowError](err); ok && current.row == noRow {
			row = blamed.row
		}
		failure = failureOf(err.Error(), row)
	}
	finished = true
	return failure
}

func failureOf(message string, row int) *guest.Failure {
	failure := &guest.Failure{Message: strings.ToValidUTF8(message, "\uFFFD")}
	if row >= 0 && row < current.count {
		failure.Row = types.Some(uint32(row))
	}
	return failure
}

// trace is the panicking goroutine's stack, less the frames that recover from it and those outside guard.
func trace() string {
	lines := strings.Split(strings.TrimSpace(string(debug.Stack())), "\n")
	first, end := 1, len(lines)
	for i := len(lines) - 1; i > 0; i-- {
		if strings.HasPrefix(lines[i], "wasmill.guard(") {
			end = i
		} else if strings.HasPrefix(lines[i], "panic(") {
			first = i + 2
			break
		}
	}
	return lines[0] + "\n" + strings.Join(lines[min(first, end):end], "\n")
}
