package settings

import (
	"testing"
	"time"
)

func TestADeadlineIsADurationOrATimeWithItsOffset(t *testing.T) {
	start := time.Date(2030, 1, 31, 1, 0, 0, 0, time.UTC)
	for _, text := range []Deadline{
		"2h", " 2H ", "1h60m", "2030-01-31T03:00:00Z", "2030-01-31t03:00:00z", "2030-01-31T04:00:00+01:00",
		"2030-01-31 04:00:00+01:00", "2030-01-30T22:00-05:00", "2030-01-31T04:00:00+0100", "2030-01-31T03:00:00.000Z",
	} {
		if got := text.From(start); !got.Equal(start.Add(2 * time.Hour)) {
			t.Errorf("%q: got %s", text, got)
		}
	}
	if got := Deadline("").From(start); !got.IsZero() {
		t.Errorf("no deadline is %s", got)
	}
}
