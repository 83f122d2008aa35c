package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

const (
	currentOS       = `{"osSKU": "Ubuntu2404"}`
	upgradeProfiles = "Microsoft.ContainerService/managedClusters/agentPools/upgradeProfiles/read"
)

// listing is the part of list's JSON that tests read.
type listing struct {
	Status    string
	Findings  []struct{ ID, Severity, Object, Reason string }
	Inventory []struct {
		Cluster, Pool string
		Due           []struct{ Kind, Date, Command string }
	}
}

func (p *process) listing() listing {
	p.t.Helper()
	return decodeValid[listing](p.t, documentSchema, p.stdout.String())
}

// due lists what is due, as "pool kind date".
func (l listing) due() []string {
	var due []string
	for _, entry := range l.Inventory {
		for _, item := range entry.Due {
			due = append(due, strings.TrimSpace(entry.Pool+" "+item.Kind+" "+item.Date))
		}
	}
	return due
}

// currentPool has nothing due but its node image.
func currentPool(name string) arm.Pool { return arm.UserPool(name, newSize, 1).With(currentOS) }

func currentSystemPool() arm.Pool {
	return arm.SystemPool("system", newSize, 1).With(currentOS).LatestImage()
}

func TestEachCommandThatListPrintsSettlesWhatIsDue(t *testing.T) {
	w := newWorld(t, currentSystemPool(),
		currentPool("image"),
		currentPool("behind").With(`{"orchestratorVersion": "1.33.1"}`),
		arm.UserPool("jammy", newSize, 1).LatestImage(),
		currentPool("broken").LatestImage())
	w.ARM.Inject(arm.Fault{Kind: arm.OperationFailed, Write: arm.UpdatePool})
	w.run(stopped, "rotate --yes --pool broken --tags a=b")
	w.run(ok, "abandon --yes")

	var before listing
	kubernetes := len(w.Proxy.Requests())
	w.requireNoWrite(func() { before = w.run(pending, "list -o json --detailed-exitcode").listing() })
	requireEqual(t, "requests to Kubernetes", kubernetes, len(w.Proxy.Requests()))
	requireEqual(t, "due", []string{"behind version", "behind image 2026-12-08", "broken failed", "image image 2026-12-08", "jammy os 2027-06-30"}, before.due())

	for _, entry := range before.Inventory {
		if len(entry.Due) > 0 {
			w.run(ok, strings.TrimPrefix(entry.Due[0].Command, "aksrotate ")+" --yes")
		}
	}
	requireContains(t, w.run(ok, "list --detailed-exitcode").stdout.String(), "Nothing is due for the 5 pools")
}

func TestListInEachFormatAndWithoutEveryRight(t *testing.T) {
	w := newWorld(t, currentSystemPool(), arm.UserPool("apps", oldSize, 2).With(currentOS).Zones("2", "1").LatestImage())
	requireContains(t, w.run(ok, "list").stdout.String(),
		"apps    User    Standard_D4s_v3  2      1,2    1.34.3   202612.08.0  Succeeded", "retires on 2029-11-15", "\n    aksrotate sizes --pool apps\n")
	requireContains(t, w.run(ok, "list -o markdown").stdout.String(), "| apps | User | `Standard_D4s_v3` | 2 |", "aksrotate sizes --pool apps")
	requireContains(t, w.run(ok, "list -o tsv").stdout.String(), "\tshop\tapps\tUser\tStandard_D4s_v3\t2\t1 2\t1.34.3\t", "\tSucceeded\tseries\n")
	requireContains(t, w.run(ok, "list --cluster-id "+arm.ClusterID).stdout.String(), "sizes --pool apps --cluster-id "+arm.ClusterID)
	requireContains(t, w.run(failed, "list --all-clusters --cluster-name shop").stderr.String(), "cannot go with --cluster-name")
	requireContains(t, w.run(failed, "list --all-clusters -g nowhere").stderr.String(), "check --resource-group")

	w.run(stopped, "rotate --yes --pool apps --new-name next --stop-before-delete --vm-size "+newSize)
	unfinished := w.run(ok, "list -o json").listing()
	requireEqual(t, "due", []string{"apps series 2029-11-15", "next leftovers"}, unfinished.due())
	w.run(ok, strings.TrimPrefix(unfinished.Inventory[1].Due[0].Command, "aksrotate ")+" --yes")
	requireEqual(t, "status", "no-changes", w.run(ok, "list -o json --detailed-exitcode").listing().Status)

	w.ARM.Deny(upgradeProfiles)
	requireContains(t, w.run(ok, "list").stdout.String(), "Unknown: ", "may not read the latest node image", "It is unknown whether anything is due")
	requireContains(t, w.run(ok, "list -o tsv").stderr.String(), "shop could not be read in full")
	undecided := w.run(failed, "list -o json --detailed-exitcode").listing()
	requireEqual(t, "pools and findings", []int{2, 1}, []int{len(undecided.Inventory), len(undecided.Findings)})
}

func TestListOfAFleetStaysWithinAzuresLimits(t *testing.T) {
	const clusters, poolsEach, pageSize = 200, 5, 25
	regions := []string{arm.Location, "westus2", "westus3", "centralus", "northeurope", "westeurope", "uksouth"}
	// Nine images in each of seven regions are more than Azure's burst of 60 requests.
	versions, systems := []string{"1.34.3", "1.33.5", "1.32.9"}, []string{"Ubuntu2404", "Ubuntu2204", "AzureLinux3"}
	distinct := map[string]bool{}
	poolsOf := func(i int) []arm.Pool {
		var pools []arm.Pool
		for n := range poolsEach {
			version, os := versions[(i+n)%len(versions)], systems[(i+n)/len(versions)%len(systems)]
			distinct[regions[i%len(regions)]+version+os] = true
			pools = append(pools, arm.SystemPool(fmt.Sprint("pool", n), newSize, 1).With(fmt.Sprintf(`{"orchestratorVersion": %q, "osSKU": %q}`, version, os)))
		}
		return pools
	}
	w := newWorld(t, poolsOf(0)...)
	for i := 1; i < clusters; i++ {
		w.must(w.ARM.AddCluster(t.Context(), arm.OtherCluster{
			Name: fmt.Sprint("aks", i), Group: fmt.Sprint("group", i%10), Location: regions[i%len(regions)], Pools: poolsOf(i),
		}))
	}
	w.ARM.SetLimits(arm.AzureLimits())

	listed := w.run(pending, "list --all-clusters -o json --detailed-exitcode --subscription "+arm.SubscriptionID)

	fleet := listed.listing()
	requireEqual(t, "pools and findings", []int{clusters * poolsEach, 0}, []int{len(fleet.Inventory), len(fleet.Findings)})
	requireContains(t, listed.stderr.String(), "Listing the clusters", fmt.Sprint(" of ", len(distinct)))
	requireContains(t, fleet.Inventory[0].Due[0].Command, "--resource-group group0 --cluster-name aks10 --subscription "+arm.SubscriptionID)
	counts := map[string]int{}
	for _, request := range w.ARM.Requests() {
		counts[fmt.Sprint(request.Path[strings.LastIndex(request.Path, "/")+1:], " ", request.Status)]++
	}
	// Like AKS, the simulator follows a full page with another, which here is empty.
	requireEqual(t, "requests by their path's end and status", map[string]int{"managedClusters 200": clusters/pageSize + 1, "default 200": 63}, counts)
	requireEqual(t, "distinct images", 63, len(distinct))
}

func TestListCarriesOnPastWhatItCannotRead(t *testing.T) {
	w := newWorld(t, currentSystemPool())
	for _, other := range []arm.OtherCluster{
		{Name: "a-closed", Forbidden: true, Pools: []arm.Pool{currentPool("alike"), currentPool("apart").With(`{"osSKU": "AzureLinux3"}`)}},
		{Name: "b-open", Pools: []arm.Pool{currentPool("apps")}},
		{Name: "elsewhere", Group: "other-rg", Pools: []arm.Pool{currentPool("far")}},
	} {
		w.must(w.ARM.AddCluster(t.Context(), other))
	}
	group := w.run(pending, "list --all-clusters -o json --detailed-exitcode").listing()
	requireEqual(t, "due", []string{"alike image 2026-12-08", "apps image 2026-12-08"}, group.due())
	requireEqual(t, "unread", arm.ResourceGroup+"/a-closed unknown", group.Findings[0].Object+" "+group.Findings[0].Severity)
	requireEqual(t, "the subscription has the other group too", true,
		slices.Contains(w.run(ok, "list --all-clusters -o json --resource-group=").listing().due(), "far image 2026-12-08"))

	for i := range 30 {
		w.must(w.ARM.AddCluster(t.Context(), arm.OtherCluster{Name: fmt.Sprint("more", i), Pools: []arm.Pool{currentPool("apps")}}))
	}
	w.ARM.Inject(arm.Fault{Kind: arm.ErrorReply, PathContains: "/managedClusters", Skip: 1, Status: http.StatusBadRequest, Code: "BadRequest"})
	firstPage := w.run(ok, "list --all-clusters -o json").listing()
	requireEqual(t, "the first page is listed", true, len(firstPage.Inventory) >= 25)
	requireContains(t, firstPage.Findings[len(firstPage.Findings)-1].Reason, "list the clusters of resource group")
}
