package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"

	"github.com/aksrotate/aksrotate/internal/cluster"
)

type autoUpgradeProfile struct{ UpgradeChannel, NodeOSUpgradeChannel string }

// asUpgrades leaves out the Unmanaged channel, whose patches the OS installs without a drain.
func (p autoUpgradeProfile) asUpgrades() []cluster.AutoUpgrade {
	return slices.DeleteFunc([]cluster.AutoUpgrade{
		{Property: "upgradeChannel", Channel: p.UpgradeChannel, Schedule: "aksManagedAutoUpgradeSchedule"},
		{Property: "nodeOSUpgradeChannel", Channel: p.NodeOSUpgradeChannel, Schedule: "aksManagedNodeOSUpgradeSchedule"},
	}, func(upgrade cluster.AutoUpgrade) bool {
		return slices.Contains([]string{"", "none", "unmanaged"}, strings.ToLower(upgrade.Channel))
	})
}

// maintenanceWindows returns the windows of those upgrades that have one, by schedule.
func (c *Client) maintenanceWindows(ctx context.Context, upgrades []cluster.AutoUpgrade) (map[string]cluster.MaintenanceWindow, error) {
	const action = "list the maintenance configurations"
	if len(upgrades) == 0 {
		return nil, nil
	}
	pager := c.aks.NewMaintenanceConfigurationsClient().NewListByManagedClusterPager(c.id.ResourceGroup, c.id.Name, nil)
	configurations, err := readPages(ctx, c, action, pager,
		func(page armcontainerservice.MaintenanceConfigurationsClientListByManagedClusterResponse) ([]*armcontainerservice.MaintenanceConfiguration, *string) {
			return page.Value, page.NextLink
		})
	if err != nil {
		return nil, err
	}
	windows := map[string]cluster.MaintenanceWindow{}
	for _, item := range configurations {
		configuration := deref(item)
		i := slices.IndexFunc(upgrades, func(u cluster.AutoUpgrade) bool { return strings.EqualFold(u.Schedule, deref(configuration.Name)) })
		if i < 0 {
			continue
		}
		if windows[upgrades[i].Schedule], err = asWindow(deref(deref(configuration.Properties).MaintenanceWindow)); err != nil {
			return nil, withAction("read "+upgrades[i].Schedule, err)
		}
	}
	return windows, nil
}

func asWindow(from armcontainerservice.MaintenanceWindow) (cluster.MaintenanceWindow, error) {
	start, err := time.Parse("15:04-07:00", deref(from.StartTime)+cmp.Or(deref(from.UTCOffset), "+00:00"))
	if err != nil {
		return cluster.MaintenanceWindow{}, fmt.Errorf("its start time: %w", err)
	}
	_, offset := start.Zone()
	zone := time.FixedZone("", offset)
	midnight := func(date *time.Time) time.Time {
		year, month, day := deref(date).Date()
		return time.Date(year, month, day, 0, 0, 0, 0, zone)
	}
	window := cluster.MaintenanceWindow{
		Zone: zone, Start: time.Duration(start.Hour())*time.Hour + time.Duration(start.Minute())*time.Minute,
		Duration: time.Duration(deref(from.DurationHours)) * time.Hour,
	}
	if from.StartDate != nil {
		window.StartDate = midnight(from.StartDate)
	}
	for _, span := range from.NotAllowedDates {
		window.NotAllowed = append(window.NotAllowed, [2]time.Time{midnight(deref(span).Start), midnight(deref(span).End)})
	}
	return withSchedule(window, deref(from.Schedule))
}

func withSchedule(w cluster.MaintenanceWindow, schedule armcontainerservice.Schedule) (cluster.MaintenanceWindow, error) {
	var dayErr, weekErr error
	switch {
	case schedule.Daily != nil:
		w.Recurrence, w.Interval = cluster.Daily, int(deref(schedule.Daily.IntervalDays))
	case schedule.Weekly != nil:
		w.Recurrence, w.Interval = cluster.Weekly, int(deref(schedule.Weekly.IntervalWeeks))
		w.Weekday, dayErr = valueNamed(weekdays, deref(schedule.Weekly.DayOfWeek))
	case schedule.AbsoluteMonthly != nil:
		w.Recurrence, w.Interval = cluster.AbsoluteMonthly, int(deref(schedule.AbsoluteMonthly.IntervalMonths))
		w.DayOfMonth = int(deref(schedule.AbsoluteMonthly.DayOfMonth))
	case schedule.RelativeMonthly != nil:
		w.Recurrence, w.Interval = cluster.RelativeMonthly, int(deref(schedule.RelativeMonthly.IntervalMonths))
		w.Weekday, dayErr = valueNamed(weekdays, deref(schedule.RelativeMonthly.DayOfWeek))
		w.Week, weekErr = valueNamed(weeks, deref(schedule.RelativeMonthly.WeekIndex))
	default:
		return w, errors.New("its schedule is of a kind that this release does not know")
	}
	return w, cmp.Or(dayErr, weekErr)
}

var (
	weekdays = map[string]time.Weekday{
		"sunday": time.Sunday, "monday": time.Monday, "tuesday": time.Tuesday, "wednesday": time.Wednesday,
		"thursday": time.Thursday, "friday": time.Friday, "saturday": time.Saturday,
	}
	weeks = map[string]int{"first": 1, "second": 2, "third": 3, "fourth": 4, "last": cluster.LastWeek}
)

func valueNamed[Value any, Name ~string](values map[string]Value, name Name) (Value, error) {
	value, known := values[strings.ToLower(string(name))]
	if !known {
		return value, fmt.Errorf("its schedule has %q, which this release does not know", name)
	}
	return value, nil
}
