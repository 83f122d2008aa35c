package preflight

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/workload"
)

func TestFailOn(t *testing.T) {
	down := func(name string) Forecast {
		return Forecast{Key: workload.Key{Namespace: "shop", Name: name}, Workload: "shop/" + name, Down: true}
	}
	outages := Report{
		Findings:  []Finding{{ID: emptyDir, Severity: Warn, Object: "apps"}, {ID: workload.FindingDowntime, Severity: Warn, Object: "prod"}},
		Forecasts: []Forecast{down("db"), down("queue"), {Workload: "shop/web"}},
	}
	only := func(id string, severity Severity) Report {
		return Report{Findings: []Finding{{ID: id, Severity: severity, Object: "prod"}}}
	}
	for name, c := range map[string]struct {
		report Report
		id     string
		allow  settings.Allow
		want   []string
	}{
		"a warning":                   {outages, emptyDir, nil, []string{"empty-dir=apps"}},
		"each outage":                 {outages, "downtime", nil, []string{"downtime=shop/db", "downtime=shop/queue"}},
		"one outage accepted":         {outages, "downtime", settings.Allow{"downtime=shop/db"}, []string{"downtime=shop/queue"}},
		"all outages accepted":        {outages, "downtime", settings.Allow{"downtime"}, nil},
		"a finding that is not there": {outages, "quota", nil, nil},
		"a check that did not run":    {only("quota", Unknown), "quota", nil, []string{"quota=prod"}},
		"pods that were not read":     {only(kubernetesUnread, Unknown), "downtime", nil, []string{"kubernetes-unread=prod"}},
		"pods that the gate omits":    {only(kubernetesUnread, Unknown), "quota", nil, nil},
		"the downtime of a migration": {only(migrationDowntime, Warn), "downtime", nil, []string{"migration-downtime=prod"}},
	} {
		var got []string
		for i, f := range c.report.FailOn([]string{c.id}, c.allow).Findings {
			if f.Blocks() && i == len(got) {
				got = append(got, fmt.Sprint(f.ID, "=", f.Object))
			}
		}
		if !slices.Equal(c.want, got) || c.report.Blocked() {
			t.Errorf("%s: the report starts with the blockers %q, want %q and the original unchanged", name, got, c.want)
		}
	}
}
