package e2e

import (
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

var (
	platformDown = []string{
		"argocd/application-controller", "external-dns/external-dns", "flux-system/source-controller",
		"monitoring/alertmanager", "monitoring/prometheus", "shop/postgres", "velero/velero",
	}
	platformEmptyDirs = []string{
		"argocd/application-controller", "argocd/dex-server", "argocd/repo-server", "argocd/server", "flux-system/source-controller",
		"monitoring/alertmanager", "monitoring/grafana", "monitoring/jaeger", "monitoring/prometheus", "shop/redis-cart", "velero/velero",
	}
)

// section returns the text from a heading to the next empty line.
func section(text, heading string) string {
	_, rest, _ := strings.Cut(text, "\n"+heading)
	body, _, _ := strings.Cut(rest, "\n\n")
	return body
}

func TestThePlanOfAPlatformIsReadAtAGlance(t *testing.T) {
	w := newWorld(t, arm.SystemPool("default", oldSize, workloads.PlatformNodes))
	w.Deploy(workloads.Platform()...)
	const change = " --pool default --vm-size " + newSize

	shown := w.onTerminal("rotate"+change).press("[y/N] ", "n\n").end(failed)
	shown, _, _ = strings.Cut(shown, "[y/N]")
	t.Log("\n" + shown)
	if lines := strings.Count(shown, "\n") + 1; lines > 60 {
		t.Errorf("the plan and its question take %d lines of %d columns, want at most 60", lines, screenWidth)
	}
	requireContains(t, section(shown, "WILL BE DOWN"), platformDown...)
	requireContains(t, section(shown, "WILL LOSE DATA"), platformEmptyDirs...)
	_, end, _ := strings.Cut(shown, "\n-/+ pool default will be replaced")
	requireContains(t, section(end, "Outages:"), platformDown...)
	if strings.Contains(shown, "kyverno/") || strings.Contains(shown, "quota-is-not-capacity") {
		t.Error("the short plan names a workload that stays up, or a note that needs nothing")
	}

	details := w.run(ok, "plan --details"+change).stdout.String()
	requireContains(t, details, "quota-is-not-capacity")
	requireEqual(t, "workloads with --details", 60, strings.Count(section(details, "Workloads"), "\n"))

	markdown := w.run(ok, "plan -o markdown"+change).stdout.String()
	t.Log("\n" + markdown)
	for _, name := range append(platformDown, platformEmptyDirs...) {
		requireContains(t, markdown, "`"+name+"`")
	}
}
