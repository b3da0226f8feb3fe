package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// age is a duration flag that also takes days, as in 30d.
type age struct{ *time.Duration }

const day = 24 * time.Hour

func (a age) Type() string { return "duration" }

func (a age) String() string {
	if *a.Duration > 0 && *a.Duration%day == 0 {
		return fmt.Sprintf("%dd", *a.Duration/day)
	}
	return a.Duration.String()
}

func (a age) Set(value string) (err error) {
	if count, inDays := strings.CutSuffix(value, "d"); inDays {
		days, err := strconv.ParseUint(count, 10, 16)
		*a.Duration = time.Duration(days) * day
		return err
	}
	*a.Duration, err = time.ParseDuration(value)
	return err
}

// moment is a flag that takes an age, a local date, or a time as in RFC 3339.
type moment struct{ time.Time }

func (m *moment) Type() string { return "when" }

func (m *moment) String() string {
	if m.IsZero() {
		return ""
	}
	return m.Format(time.RFC3339)
}

func (m *moment) Set(value string) (err error) {
	var ago time.Duration
	if (age{&ago}).Set(value) == nil && ago >= 0 {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		m.Time, err = time.ParseInLocation(layout, value, time.Local)
		if err == nil {
			return nil
		}
	}
	return err
}
