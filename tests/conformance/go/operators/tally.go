package main

import "wasmill"

type Team struct{ Size int64 }

func tally(s *wasmill.Setup) error {
	s.TakesRetractions()
	out := wasmill.NewOutput[Team](s, wasmill.KeepKey(), wasmill.Changelog(), wasmill.PrimaryKey("team"))
	state := wasmill.NewValue[int64](s, "state")
	emit := func(change wasmill.Change, size int64) {
		out.Emit(Team{size})
		out.SetChange(change)
	}

	wasmill.OnRow(s, func(cx *wasmill.Context, _ struct{}) error {
		before := *state.Get()
		after := before + 1
		if cx.Change().IsRetraction() {
			after = before - 1
		}
		*state.Get() = after
		switch {
		case before == 0:
			emit(wasmill.Insert, after)
		case after == 0:
			emit(wasmill.Delete, before)
		default:
			emit(wasmill.UpdateBefore, before)
			emit(wasmill.UpdateAfter, after)
		}
		return nil
	})
	return nil
}
