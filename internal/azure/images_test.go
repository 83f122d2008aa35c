package azure

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

func profileRequests(s *arm.Server) int {
	return len(slices.DeleteFunc(s.Requests(), func(r arm.Request) bool { return !strings.Contains(r.Path, "/upgradeProfiles/") }))
}

func TestLatestImageIsAskedOnceForPoolsThatAreAlike(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	const latest = "AKSUbuntu-2204gen2containerd-202612.08.0"
	same(t, supplied(t, c).LatestImages, map[string]string{"default": latest, "work": latest})
	same(t, profileRequests(s), 1)

	s.Configure(func(b *arm.Behaviour) { b.NoLatestImage = true })
	snapshot := supplied(t, c)
	same(t, snapshot.LatestImages, nil)
	same(t, snapshot.Unread[cluster.SourceImages], "read the latest node image: Azure's reply names none")
}

func TestFleetIsNotAskedClusterByClusterWithoutTheRight(t *testing.T) {
	const clusters = 2 * maxRefusals
	s, c := simulate(t, arm.Options{})
	for i := range clusters - 1 {
		must(t, s.AddCluster(t.Context(), arm.OtherCluster{Name: fmt.Sprint("aks", i), Pools: withWork(`{}`)}))
	}
	s.Deny("*/upgradeProfiles/read")
	listings, err := c.Clusters(t.Context(), func(int) {})
	must(t, err)
	c.FillLatestImages(t.Context(), listings, func(int, int) {})
	same(t, []int{len(listings), profileRequests(s)}, []int{clusters, maxRefusals})
	for _, listing := range listings {
		same(t, listing.Unread, "this identity may not read the latest node image")
	}
}

func TestOddClusterDoesNotHideTheOthers(t *testing.T) {
	c := script(t, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, fmt.Sprintf(`{"value": [
			{"id": "%[1]s-automatic", "sku": {"name": "Automatic"}, "properties": {"agentPoolProfiles": null}},
			{"id": "%[1]s-empty", "properties": {}},
			{"id": "%[1]s-odd", "properties": {"agentPoolProfiles": "none"}},
			{"id": "%[1]s-plain", "properties": {"agentPoolProfiles": [{"name": "apps"}]}},
			{"id": "%[1]s-PLAIN", "properties": {"agentPoolProfiles": [{"name": "apps"}]}}]}`, arm.ClusterID))
	})
	listings, err := c.Clusters(t.Context(), func(int) {})
	must(t, err)
	got := map[string]string{}
	for _, listing := range listings {
		got[strings.ToLower(listing.Cluster.ID.Name)] = fmt.Sprint(len(listing.Pools), " unread: ", listing.Unread != "")
	}
	same(t, got, map[string]string{"shop-automatic": "0 unread: false", "shop-empty": "0 unread: true", "shop-odd": "0 unread: true", "shop-plain": "1 unread: false"})
	same(t, len(listings), len(got))
}

func TestMaintenanceWindowsAreUnderstood(t *testing.T) {
	s, c := simulate(t, arm.Options{Cluster: `{"autoUpgradeProfile": {"upgradeChannel": "patch", "nodeOSUpgradeChannel": "Unmanaged"}}`})
	must(t, s.SetMaintenanceWindow("default", `{"startTime": "never"}`))
	// Each opens at 01:30 in India, which is 20:00 UTC on the day before.
	for schedule, want := range map[string]string{
		`"daily": {"intervalDays": 1}`:                                                          "2027-01-05",
		`"weekly": {"intervalWeeks": 2, "dayOfWeek": "Sunday"}`:                                 "2027-01-16",
		`"absoluteMonthly": {"intervalMonths": 1, "dayOfMonth": 4}`:                             "2027-02-03",
		`"relativeMonthly": {"intervalMonths": 1, "dayOfWeek": "Friday", "weekIndex": "Last"}`:  "2027-01-28",
		`"relativeMonthly": {"intervalMonths": 1, "dayOfWeek": "Friday", "weekIndex": "Fifth"}`: "",
		`"hourly": {}`: "",
	} {
		must(t, s.SetMaintenanceWindow(arm.AutoUpgradeSchedule, `{"durationHours": 4, "startDate": "2027-01-01", "startTime": "01:30", "utcOffset": "+05:30",
			"notAllowedDates": [{"start": "2027-01-01", "end": "2027-01-05"}], "schedule": {`+schedule+`}}`))
		snapshot := supplied(t, c)
		same(t, len(snapshot.Cluster.AutoUpgrades), 1)
		window, read := snapshot.MaintenanceWindows[arm.AutoUpgradeSchedule]
		same(t, []bool{read, snapshot.Unread[cluster.SourceMaintenance] == ""}, []bool{want != "", want != ""})
		if from := time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC); read {
			opens, _, _ := window.OpenBetween(from, from.AddDate(1, 0, 0))
			same(t, opens.UTC().Format(time.DateTime), want+" 20:00:00")
		}
	}
}
