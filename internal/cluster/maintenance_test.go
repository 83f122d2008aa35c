package cluster

import (
	"testing"
	"time"
)

func TestWindowOpenBetween(t *testing.T) {
	india := time.FixedZone("", int((5*time.Hour + 30*time.Minute).Seconds()))
	day := func(month time.Month, day int) time.Time { return time.Date(2027, month, day, 0, 0, 0, 0, time.UTC) }
	const layout = "01-02 15:04"
	// Each window opens at 22:00 for four hours. 1 January 2027 is a Friday.
	for name, test := range map[string]struct {
		window      MaintenanceWindow
		from, until string
		want        string
	}{
		"the run ends first":         {MaintenanceWindow{}, "01-04 20:00", "01-04 22:00", ""},
		"it opens during the run":    {MaintenanceWindow{}, "01-04 20:00", "01-04 22:01", "01-04 22:00 to 01-05 02:00"},
		"still open from yesterday":  {MaintenanceWindow{}, "01-05 01:00", "01-05 03:00", "01-04 22:00 to 01-05 02:00"},
		"just closed":                {MaintenanceWindow{}, "01-05 02:00", "01-05 03:00", ""},
		"in another time zone":       {MaintenanceWindow{Zone: india}, "01-04 16:00", "01-04 17:00", "01-04 16:30 to 01-04 20:30"},
		"before its start date":      {MaintenanceWindow{StartDate: day(1, 6)}, "01-04 00:00", "01-06 12:00", ""},
		"every third day":            {MaintenanceWindow{Interval: 3, StartDate: day(1, 1)}, "01-02 12:00", "01-09 00:00", "01-04 22:00 to 01-05 02:00"},
		"weekly":                     {MaintenanceWindow{Recurrence: Weekly, Weekday: time.Sunday}, "01-01 00:00", "01-31 00:00", "01-03 22:00 to 01-04 02:00"},
		"every second week":          {MaintenanceWindow{Recurrence: Weekly, Weekday: time.Sunday, Interval: 2, StartDate: day(1, 1)}, "01-05 00:00", "01-31 00:00", "01-17 22:00 to 01-18 02:00"},
		"an interval with no start":  {MaintenanceWindow{Recurrence: Weekly, Weekday: time.Sunday, Interval: 2}, "01-05 00:00", "01-31 00:00", "01-10 22:00 to 01-11 02:00"},
		"every third month":          {MaintenanceWindow{Recurrence: AbsoluteMonthly, DayOfMonth: 15, Interval: 3, StartDate: day(1, 1)}, "01-20 00:00", "12-31 00:00", "04-15 22:00 to 04-16 02:00"},
		"its first day had passed":   {MaintenanceWindow{Recurrence: AbsoluteMonthly, DayOfMonth: 15, Interval: 3, StartDate: day(1, 20)}, "01-20 00:00", "12-31 00:00", "02-15 22:00 to 02-16 02:00"},
		"a short month":              {MaintenanceWindow{Recurrence: AbsoluteMonthly, DayOfMonth: 31}, "02-02 00:00", "03-30 00:00", "02-28 22:00 to 03-01 02:00"},
		"the second Monday":          {MaintenanceWindow{Recurrence: RelativeMonthly, Weekday: time.Monday, Week: 2}, "01-01 00:00", "01-31 00:00", "01-11 22:00 to 01-12 02:00"},
		"the last Friday":            {MaintenanceWindow{Recurrence: RelativeMonthly, Weekday: time.Friday, Week: LastWeek}, "01-01 00:00", "01-31 00:00", "01-29 22:00 to 01-30 02:00"},
		"dates that are not allowed": {MaintenanceWindow{NotAllowed: [][2]time.Time{{day(1, 4), day(1, 6)}}}, "01-04 00:00", "01-07 00:00", ""},
		"the day after those":        {MaintenanceWindow{NotAllowed: [][2]time.Time{{day(1, 4), day(1, 6)}}}, "01-04 00:00", "01-07 01:00", "01-07 00:00 to 01-07 02:00"},
	} {
		w := test.window
		w.Start, w.Duration = 22*time.Hour, 4*time.Hour
		if w.Zone == nil {
			w.Zone = time.UTC
		}
		from, _ := time.Parse("2006 "+layout, "2027 "+test.from)
		until, _ := time.Parse("2006 "+layout, "2027 "+test.until)
		got := ""
		if opens, closes, found := w.OpenBetween(from, until); found {
			got = opens.UTC().Format(layout) + " to " + closes.UTC().Format(layout)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
