package cluster

import (
	"slices"
	"time"
)

// AutoUpgrade is a channel through which AKS drains and reimages nodes by itself.
type AutoUpgrade struct {
	// Property is upgradeChannel or nodeOSUpgradeChannel, and Channel its value.
	Property, Channel string
	// Schedule names the maintenance configuration that confines it to a window.
	Schedule string
}

// MaintenanceWindow is when AKS may start an automatic upgrade. Its dates are midnights in Zone.
type MaintenanceWindow struct {
	Zone *time.Location
	// Start is the time of day at which it opens.
	Start, Duration time.Duration
	// StartDate is zero for a window that has always applied.
	StartDate time.Time
	// NotAllowed has the first and last day of each span in which it stays shut.
	NotAllowed [][2]time.Time

	Recurrence Recurrence
	// Interval is the number of days, weeks or months between windows.
	Interval   int
	Weekday    time.Weekday
	DayOfMonth int
	// Week is 1 to 4, or LastWeek.
	Week int
}

// Recurrence is the kind of a maintenance schedule.
type Recurrence int

// The recurrences.
const (
	Daily Recurrence = iota
	Weekly
	AbsoluteMonthly
	RelativeMonthly
)

// LastWeek is the Week of a window on the last such weekday of its month.
const LastWeek = -1

const (
	daysInWeek   = 7
	monthsInYear = 12
	oneDay       = 24 * time.Hour
)

// OpenBetween returns the first period in which the window is open, among those that overlap the given one.
func (w MaintenanceWindow) OpenBetween(from, until time.Time) (opens, closes time.Time, found bool) {
	year, month, dayOfMonth := from.Add(-w.Start - w.Duration).In(w.Zone).Date()
	for day := time.Date(year, month, dayOfMonth, 0, 0, 0, 0, w.Zone); day.Before(until); day = day.Add(oneDay) {
		if day.Before(w.StartDate) || !w.fallsOn(day) || !w.inInterval(day) {
			continue
		}
		opens, closes = day.Add(w.Start), day.Add(w.Start+w.Duration)
		// A window can reach into the next day, and only one of the two may be allowed.
		if midnight := day.Add(oneDay); !w.allows(day) {
			opens = midnight
		}
		if midnight := day.Add(oneDay); !w.allows(midnight) && closes.After(midnight) {
			closes = midnight
		}
		if opens.Before(closes) && opens.Before(until) && closes.After(from) {
			return opens, closes, true
		}
	}
	return time.Time{}, time.Time{}, false
}

func (w MaintenanceWindow) allows(day time.Time) bool {
	return !slices.ContainsFunc(w.NotAllowed, func(span [2]time.Time) bool { return !day.Before(span[0]) && !day.After(span[1]) })
}

func (w MaintenanceWindow) fallsOn(day time.Time) bool {
	switch w.Recurrence {
	case Weekly:
		return day.Weekday() == w.Weekday
	case AbsoluteMonthly:
		// A month that is too short for the date may get its window on the last day.
		return day.Day() == w.DayOfMonth || day.Day() < w.DayOfMonth && day.Add(oneDay).Day() == 1
	case RelativeMonthly:
		isLast := day.Add(daysInWeek*oneDay).Month() != day.Month()
		return day.Weekday() == w.Weekday && (w.Week == (day.Day()-1)/daysInWeek+1 || w.Week == LastWeek && isLast)
	default:
		return true
	}
}

// inInterval counts from the start date. Azure does not say whether a start date's month counts
// when its day has passed, so then both readings do.
func (w MaintenanceWindow) inInterval(day time.Time) bool {
	if w.Interval < 2 || w.StartDate.IsZero() {
		return true
	}
	switch days := int(day.Sub(w.StartDate) / oneDay); w.Recurrence {
	case Daily:
		return days%w.Interval == 0
	case Weekly:
		return days/daysInWeek%w.Interval == 0
	default:
		months := (day.Year()-w.StartDate.Year())*monthsInYear + int(day.Month()-w.StartDate.Month())
		return months%w.Interval == 0 || months%w.Interval == 1 && w.missedFirstMonth()
	}
}

func (w MaintenanceWindow) missedFirstMonth() bool {
	for day := w.StartDate; day.Month() == w.StartDate.Month(); day = day.Add(oneDay) {
		if w.fallsOn(day) {
			return false
		}
	}
	return true
}
