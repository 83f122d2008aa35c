package preflight

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/plan"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/words"
)

var (
	versionSkew = theNewPool.refuses("version-skew",
		"The pool would be newer than the control plane, or too far behind it.",
		"Choose a --kubernetes-version within the limits, or upgrade the control plane first.")
	versionWithdrawn = theNewPool.blocks("version-withdrawn",
		"Azure no longer offers the version for new pools. The control plane's own version warns.",
		"Choose an offered one with --kubernetes-version.")
	imageRetired = theNewPool.blocks("image-retired",
		"The OS image is retired, so no pool can be created with it.",
		"Choose a current --os-sku.")
	osReleaseChange = theNewPool.warns("os-release-change",
		"Plain Ubuntu means a newer release at the new Kubernetes version.",
		"Test on that release, or hold the old one with --os-sku Ubuntu2204.")
)

// The minor versions from which AKS behaves differently.
const (
	widerSkewFrom   = 28
	azureLinux3From = 32
	ubuntu2404From  = 35
)

func (c *checker) checkVersion(about subject, spec pool.Pool) {
	mariner := is(spec, pool.OSSKU, "AzureLinux") || is(spec, pool.OSSKU, "CBLMariner") || is(spec, pool.OSSKU, "Mariner")
	switch minor := cluster.MinorVersion(spec.Version()); {
	case is(spec, pool.OSSKU, "Windows2019"):
		c.report(imageRetired, about, "Windows Server 2019 is retired.").fix("Add --os-sku Windows2022, once your images are built for it.")
	case mariner && minor > 0 && minor < azureLinux3From:
		c.report(imageRetired, about, "At Kubernetes %s this OS SKU means Azure Linux 2.0, which is retired.", spec.Version()).
			fix("Add --os-sku AzureLinux3, or a --kubernetes-version of 1.%d or later.", azureLinux3From)
	}
	if spec.Version() != "" && c.withinSkew(about, spec.Version()) && !c.unread(cluster.SourceVersions, versionWithdrawn, about) {
		c.checkOffered(about, spec.Version())
	}
}

func (c *checker) withinSkew(about subject, wanted string) bool {
	nodes, nodesErr := version.ParseGeneric(wanted)
	controlPlane, err := version.ParseGeneric(c.Cluster.Version)
	if nodesErr != nil || err != nil {
		return true
	}
	limit := 3
	if cluster.MinorVersion(c.Cluster.Version) < widerSkewFrom {
		limit = 2
	}
	switch behind := cluster.MinorVersion(c.Cluster.Version) - cluster.MinorVersion(wanted); {
	case controlPlane.LessThan(nodes):
		c.report(versionSkew, about, "Version %s is newer than the control plane's %s.", wanted, c.Cluster.Version).
			fix("Upgrade the control plane first, with az aks upgrade --control-plane-only.")
	case behind > limit:
		c.report(versionSkew, about, "Version %s is %d minor versions behind the control plane's %s, and the limit is %d.", wanted, behind, c.Cluster.Version, limit).
			fix("Add --kubernetes-version %s.", words.ForShell(c.Cluster.Version))
	default:
		return true
	}
	return false
}

func (c *checker) checkOffered(about subject, wanted string) {
	if slices.ContainsFunc(c.Versions, func(offered string) bool { return strings.HasPrefix(offered+".", wanted+".") }) {
		return
	}
	if strings.HasPrefix(c.Cluster.Version+".", wanted+".") {
		c.reportAs(Warn, versionWithdrawn, about, "Azure no longer lists version %s for new pools, but may accept it as the control plane's own.", wanted).
			fix("If the create is refused, which disturbs nothing, upgrade the control plane first.")
		return
	}
	sameMinor := slices.DeleteFunc(slices.Clone(c.Versions), func(offered string) bool { return cluster.MinorVersion(offered) != cluster.MinorVersion(wanted) })
	if len(sameMinor) == 0 {
		sameMinor = []string{c.Cluster.Version}
	}
	c.report(versionWithdrawn, about, "Azure does not offer version %s for new pools.", wanted).
		fix("Add --kubernetes-version with another, such as %s.", listed(sameMinor))
}

func (c *checker) checkRelease(target plan.Target) {
	plainUbuntu := func(p *pool.Pool) bool {
		return !p.IsWindows() && (!has(*p, pool.OSSKU) || is(*p, pool.OSSKU, "Ubuntu"))
	}
	if plainUbuntu(target.Before) && plainUbuntu(target.After) &&
		cluster.MinorVersion(target.Before.Version()) < ubuntu2404From && cluster.MinorVersion(target.After.Version()) >= ubuntu2404From {
		c.report(osReleaseChange, poolNamed(target.Name), "From Kubernetes 1.%d the OS SKU Ubuntu means 24.04, so the nodes change release too.", ubuntu2404From)
	}
}
