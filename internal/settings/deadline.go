package settings

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Deadline is a duration such as 2h, a timestamp with its offset, or empty for none.
type Deadline string

// timestampLayouts are RFC 3339, and the forms of it that date and people write.
var timestampLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z0700"}

// From returns the deadline of a command that began at start. It is the zero time when there is none.
func (d Deadline) From(start time.Time) time.Time {
	at, _ := d.parse(start)
	return at
}

func (d Deadline) parse(start time.Time) (time.Time, error) {
	text := strings.TrimSpace(string(d))
	if text == "" {
		return time.Time{}, nil
	}
	if length, err := time.ParseDuration(strings.ToLower(text)); err == nil && length <= 0 {
		return time.Time{}, errors.New("must be above 0, as in 2h")
	} else if err == nil {
		return start.Add(length), nil
	}
	for _, layout := range timestampLayouts {
		if at, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil && !at.IsZero() {
			return at, nil
		}
	}
	// A time without an offset would mean one thing on a laptop and another on a CI runner.
	return time.Time{}, fmt.Errorf("cannot be %q: use a duration such as 2h or 90m, or a date and time with its offset, such as 2030-01-31T04:00:00+01:00", text)
}

func cleanDeadline(d Deadline) (Deadline, error) {
	_, err := d.parse(time.Time{})
	return d, err
}

func deadlineVar(flags *pflag.FlagSet, to *Deadline, name string, value Deadline, help string) {
	flags.StringVar((*string)(to), name, string(value), help)
}
