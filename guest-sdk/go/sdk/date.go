package wasmill

import (
	"fmt"
	"time"
)

// Date is a day of the calendar, as days since 1970-01-01. Add to it and compare it as a number.
type Date int32

const secondsInDay = 24 * 60 * 60

// DateOf is the day that a time has in its own location. It panics if that is over 5.8 million years from 1970.
func DateOf(t time.Time) Date {
	year, month, day := t.Date()
	days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay
	if int64(Date(days)) != days {
		panic(fmt.Sprintf("the year %d is out of a date's range", year))
	}
	return Date(days)
}

// Time is the start of the day, in UTC.
func (d Date) Time() time.Time { return time.Unix(int64(d)*secondsInDay, 0).UTC() }

// String is as in "2030-01-31".
func (d Date) String() string { return d.Time().Format(time.DateOnly) }

// MarshalText is [Date.String].
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a Date from the config.
func (d *Date) UnmarshalText(text []byte) error {
	day, err := time.Parse(time.DateOnly, string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a date such as "2030-01-31"`, text)
	}
	*d = DateOf(day)
	return nil
}
