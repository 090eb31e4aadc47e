package main

import (
	"errors"
	"fmt"

	"wasmill"
)

type Request struct {
	Op  string
	Tag wasmill.Null[string]
	Due wasmill.Null[wasmill.Timestamp]
}

type Alarm struct {
	Tag   string
	Due   wasmill.Timestamp
	Wall  bool
	Fired int64
}

func alarms(s *wasmill.Setup) error {
	s.ReadsTime()
	out, fired := wasmill.NewOutput[Alarm](s), wasmill.NewValue[int64](s, "state")
	timers := wasmill.NewTimers[string](s)

	wasmill.OnRow(s, func(cx *wasmill.Context, row Request) error {
		report := func(due wasmill.Timestamp) { out.Emit(Alarm{Tag: row.Op, Due: due, Fired: *fired.Get()}) }
		switch row.Op {
		case "set":
			timers.Set(wasmill.EventTime, row.Due.V, row.Tag.V)
		case "delete":
			timers.Delete(wasmill.EventTime, row.Due.V, row.Tag.V)
		case "set-wall":
			timers.Set(wasmill.ProcessingTime, row.Due.V, row.Tag.V)
		case "delete-wall":
			timers.Delete(wasmill.ProcessingTime, row.Due.V, row.Tag.V)
		case "time":
			report(cx.Time())
		case "watermark":
			report(cx.Watermark())
		case "now":
			report(cx.Now())
		case "stamp":
			report(row.Due.V)
			out.SetTime(row.Due.V)
		default:
			return fmt.Errorf("there is no op %q", row.Op)
		}
		return nil
	})

	timers.OnFire(func(_ *wasmill.Context, timer wasmill.Timer[string]) error {
		*fired.Get()++
		out.Emit(Alarm{timer.Tag, timer.Time, timer.Clock == wasmill.ProcessingTime, *fired.Get()})
		switch timer.Tag {
		case "again":
			timers.Set(timer.Clock, timer.Time.Add(wasmill.Second), "done")
		case "fail":
			return errors.New("the alarm failed")
		}
		return nil
	})
	return nil
}
