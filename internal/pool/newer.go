package pool

// newerProperties are in armcontainerservice v9.8.0-beta.1 but not in the SDK in use. The objects
// around them take other members too, since a preview's shape may change.
var newerProperties = map[string]Schema{
	"artifactStreamingProfile.enabled": {Kind: KindBool},
	"enableOSDiskFullCaching":          {Kind: KindBool},
	"nodeInitializationTaints":         listOf(Schema{Kind: KindText}),
	autoScale:                          {},

	"preparedImageSpecificationProfile.preparedImageSpecificationId": {Kind: KindText},

	"gpuProfile.driverType":            oneOf("CUDA", "GRID"),
	"gpuProfile.nvidia.driverMode":     oneOf("DRA", "DevicePlugin"),
	"gpuProfile.nvidia.managementMode": oneOf("Managed", "Unmanaged"),
	"gpuProfile.nvidia.migStrategy":    oneOf("Mixed", "None", "Single"),
	"gpuProfile.nvidia.migProfiles":    {}, // its items may repeat, which those of a list may not

	"upgradeStrategy":                                     oneOf("BlueGreen", "Rolling"),
	"upgradeSettings.maxBlockedNodes":                     {Kind: KindText},
	"upgradeSettings.upgradeGateSettings.enabled":         {Kind: KindBool},
	"upgradeSettingsBlueGreen.batchSoakDurationInMinutes": {Kind: KindInteger},
	"upgradeSettingsBlueGreen.drainBatchSize":             {Kind: KindText},
	"upgradeSettingsBlueGreen.drainTimeoutInMinutes":      {Kind: KindInteger},
	"upgradeSettingsBlueGreen.finalSoakDurationInMinutes": {Kind: KindInteger},

	"networkProfile.dranet.mode":                oneOf("Managed", "Unmanaged"),
	"networkProfile.nodePublicIPPrefixIDs":      listOf(Schema{Kind: KindText}),
	"networkProfile.secondaryNetworkInterfaces": {},

	"kubeletConfig.seccompDefault":                     {Kind: KindText},
	"kubeletConfig.kubeReserved.cpuMillicores":         {Kind: KindInteger},
	"kubeletConfig.kubeReserved.memoryMB":              {Kind: KindInteger},
	"kubeletConfig.hardEvictionThreshold":              evictionSignals(),
	"kubeletConfig.softEvictionThreshold":              evictionSignals(),
	"kubeletConfig.softEvictionGracePeriod":            evictionSignals(),
	"kubeletConfig.evictionMaxPodGracePeriodInSeconds": {Kind: KindInteger},
}

// newerValues are in that SDK too, but for the OS Guard images, which only az's aks-preview extension lists.
var newerValues = map[string][]string{
	OSSKU:                       {"AzureContainerLinux", "Windows2025", "Ubuntu2604", "Flatcar", "Mariner", "WindowsAnnual", "AzureLinuxOSGuard", "AzureLinux3OSGuard"},
	"securityProfile.sshAccess": {"EntraId"},
	"workloadRuntime":           {"KataMshvVmIsolation"},
}

func oneOf(values ...string) Schema { return Schema{Kind: KindText, Values: values} }

func listOf(element Schema) Schema { return Schema{Kind: KindList, Element: &element} }

func evictionSignals() Schema {
	text := &Schema{Kind: KindText, Newer: true}
	return Schema{Members: map[string]*Schema{"memoryAvailable": text, "nodeFsAvailable": text, "nodeFsInodesFree": text}}
}

func (s *Schema) addNewer(path string, property Schema) {
	keys, parent := SplitPath(path), s
	for _, key := range keys[:len(keys)-1] {
		if parent.Members[key] == nil {
			parent.Members[key] = &Schema{Kind: KindUnknown, Members: map[string]*Schema{}, Newer: true}
		}
		parent = parent.Members[key]
	}
	property.Newer = true
	parent.Members[keys[len(keys)-1]] = &property
}
