package arm

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"
)

// operationVersion is the API version in operation URLs, which is not the caller's.
const operationVersion = "2025-03-01"

var apiVersionForm = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-preview)?$`)

// The SDK is generated from the specification of SDKVersion, so its models say what that version has.
type (
	sdkPool    = armcontainerservice.ManagedClusterAgentPoolProfileProperties
	sdkCluster = armcontainerservice.ManagedCluster
)

const initializationTaints = "nodeInitializationTaints"

// previewPaths lists the pool properties that only a preview version has.
func previewPaths() []string {
	return []string{
		"enableOSDiskFullCaching", initializationTaints, "preparedImageSpecificationProfile", "upgradeStrategy", "upgradeSettingsBlueGreen",
		"gpuProfile.driverType", "upgradeSettings.maxBlockedNodes", "upgradeSettings.upgradeGateSettings",
		"networkProfile.nodePublicIPPrefixIDs", "networkProfile.secondaryNetworkInterfaces",
		"kubeletConfig.seccompDefault", "kubeletConfig.kubeReserved", "kubeletConfig.hardEvictionThreshold",
		"kubeletConfig.softEvictionThreshold", "kubeletConfig.softEvictionGracePeriod",
		"kubeletConfig.evictionMaxPodGracePeriodInSeconds",
	}
}

// knownNewerPaths lists the pool properties that SDKVersion lacks. Seeded pools add theirs.
func knownNewerPaths() map[string]bool {
	known := map[string]bool{}
	for _, path := range append(previewPaths(), "artifactStreamingProfile", "gpuProfile.nvidia", "virtualMachinesProfile.scale.autoscale", "networkProfile.dranet") {
		known[path] = true
	}
	return known
}

func isPreview(apiVersion string) bool { return strings.HasSuffix(apiVersion, "-preview") }

// dropPreviewDefaults removes what a preview version shows on every pool.
func dropPreviewDefaults(properties Document) {
	if properties.Text("upgradeStrategy") == "Rolling" {
		properties.set("upgradeStrategy", nil)
	}
	if isEmpty(properties.Get("upgradeSettingsBlueGreen")) {
		properties.set("upgradeSettingsBlueGreen", nil)
	}
}

type enum struct {
	path         string
	values       []string
	newerVersion []string
}

func enums() []enum {
	return []enum{
		{"mode", names(armcontainerservice.PossibleAgentPoolModeValues()), []string{"ManagedSystem", "Machines"}},
		{"type", names(armcontainerservice.PossibleAgentPoolTypeValues()), []string{"FlexNodes"}},
		{"osType", names(armcontainerservice.PossibleOSTypeValues()), nil},
		{"osSKU", names(armcontainerservice.PossibleOSSKUValues()), []string{"AzureContainerLinux", "Windows2025", "Ubuntu2604", "Flatcar", "Mariner", "WindowsAnnual"}},
		{"osDiskType", names(armcontainerservice.PossibleOSDiskTypeValues()), nil},
		{"kubeletDiskType", names(armcontainerservice.PossibleKubeletDiskTypeValues()), nil},
		{"scaleDownMode", names(armcontainerservice.PossibleScaleDownModeValues()), nil},
		{"scaleSetPriority", names(armcontainerservice.PossibleScaleSetPriorityValues()), nil},
		{"scaleSetEvictionPolicy", names(armcontainerservice.PossibleScaleSetEvictionPolicyValues()), nil},
		{"workloadRuntime", names(armcontainerservice.PossibleWorkloadRuntimeValues()), []string{"KataMshvVmIsolation"}},
		{"securityProfile.sshAccess", names(armcontainerservice.PossibleAgentPoolSSHAccessValues()), []string{"EntraId"}},
		{"gpuProfile.driver", names(armcontainerservice.PossibleGPUDriverValues()), nil},
		{"upgradeSettings.undrainableNodeBehavior", names(armcontainerservice.PossibleUndrainableNodeBehaviorValues()), nil},
	}
}

func names[T ~string](values []T) []string { return convert[[]string](values) }

func (s *Server) checkAPIVersion(c *call) error {
	supported := []string{SDKVersion, cmp.Or(s.behaviour.LaterPreview, PreviewVersion), NewerVersion}
	switch {
	case c.APIVersion == "":
		return armError(http.StatusBadRequest, "MissingApiVersionParameter", "The api-version query parameter (?api-version=) is required for all requests.")
	case !apiVersionForm.MatchString(c.APIVersion):
		return armError(http.StatusBadRequest, "InvalidApiVersionParameter", "The api-version '%s' is invalid.", c.APIVersion)
	case c.route.isPoll():
		supported = []string{operationVersion}
	case !c.route.onCluster() && !c.route.listsClusters():
		return nil
	case s.behaviour.NoNewerVersion:
		supported = []string{SDKVersion}
	case s.behaviour.NoPreviewVersion:
		supported = []string{SDKVersion, NewerVersion}
	}
	if slices.Contains(supported, c.APIVersion) {
		return nil
	}
	return armError(http.StatusBadRequest, "NoRegisteredProviderFound",
		"No registered resource provider found for location '%s' and API version '%s' for type 'managedClusters'. The supported api-versions are '%s'.",
		Location, c.APIVersion, strings.Join(supported, ", "))
}

// pathsBeyond lists the fields of a document that the SDK's Model lacks.
func pathsBeyond[Model any](d Document) ([]string, error) {
	var model Model
	if err := d.decode(&model); err != nil {
		return nil, badRequest("UnmarshalError", "Invalid request body: %v.", err)
	}
	return d.pathsMissingFrom(convert[Document](model)), nil
}

// atVersion returns a copy of a stored document as an API version shows it.
func atVersion[Model any](d Document, apiVersion string) Document {
	shown := d.clone()
	if apiVersion == SDKVersion {
		newer, _ := pathsBeyond[Model](d) // It was decoded before it was stored.
		for _, path := range newer {
			shown.set(path, nil)
		}
	}
	if apiVersion == NewerVersion {
		for _, path := range previewPaths() {
			shown.set(path, nil)
		}
	}
	return shown
}

// baseForPut returns the stored document that a PUT is compared with. If a PUT at the older version
// keeps the newer fields, they are copied into the request; if not, they are gone from both.
func baseForPut[Model any](stored, request Document, apiVersion string, keep bool) Document {
	base := atVersion[Model](stored, apiVersion)
	if !keep {
		return base
	}
	for _, path := range stored.pathsMissingFrom(base) {
		parent, _, _ := strings.Cut(path, ".")
		request.fill(parent, base.Get(parent))
		request.set(path, stored.Get(path))
	}
	return stored.clone()
}

func unknownField(path, apiVersion string) error {
	return badRequest("UnmarshalError", "Invalid request body: unknown field %q at api-version %s.", path, apiVersion)
}

// checkPoolSchema refuses the fields and values that an API version does not have.
func (s *Server) checkPoolSchema(properties Document, apiVersion string) error {
	newer, err := pathsBeyond[sdkPool](properties)
	if err != nil {
		return err
	}
	for _, path := range newer {
		if apiVersion == SDKVersion || !s.newerPaths[path] || !isPreview(apiVersion) && slices.Contains(previewPaths(), path) {
			return unknownField(path, apiVersion)
		}
	}
	for _, e := range enums() {
		value := properties.Text(e.path)
		isNewer := slices.Contains(e.newerVersion, value) || s.newerPaths[e.path+"="+value]
		if value != "" && !slices.Contains(e.values, value) && (!isNewer || apiVersion == SDKVersion) {
			return invalid("The value %q of agentPoolProfile.%s is invalid at api-version %s.", value, e.path, apiVersion)
		}
	}
	return nil
}

// learnSchema makes the newer versions accept whatever fields and values a test has put on a pool.
func (s *Server) learnSchema(properties Document) error {
	newer, err := pathsBeyond[sdkPool](properties)
	for _, path := range newer {
		s.newerPaths[path] = true
	}
	for _, e := range enums() {
		s.newerPaths[e.path+"="+properties.Text(e.path)] = true
	}
	return err
}
