package terraform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// Attributes that are not in the property table, as they are no setting of a pool.
const (
	nameName      = "name"
	tempNameName  = "temporary_name_for_rotation"
	clusterIDName = "kubernetes_cluster_id"
)

// The settings that the provider does not pass to ARM as they are.
const (
	hostPorts    = "networkProfile.allowedHostPorts"
	ipTags       = "networkProfile.nodePublicIPTags"
	noOutbound   = "windowsProfile.disableOutboundNat"
	portRange    = "linuxOSConfig.sysctls.netIpv4IpLocalPortRange"
	swapFileSize = "linuxOSConfig.swapFileSizeMB"
	cfsQuota     = "kubeletConfig.cpuCfsQuota"
	failSwapOn   = "kubeletConfig.failSwapOn"
	soakDuration = "upgradeSettings.nodeSoakDurationInMinutes"

	criticalOnlyName = "only_critical_addons_enabled"
	criticalTaint    = "CriticalAddonsOnly=true:NoSchedule"
)

// objectBlocks are the blocks that the provider shows whenever ARM has the object, even an empty one.
var objectBlocks = map[string]string{
	"kubelet_config": pool.KubeletConfig, "linux_os_config": pool.LinuxOSConfig, "linux_os_config.sysctl_config": "linuxOSConfig.sysctls",
}

// computedPaths are the attributes that the provider takes from Azure when the configuration leaves them out.
var computedPaths = []string{
	pool.Count, pool.VMSize, pool.MaxPods, pool.Labels, pool.Version, pool.OSDiskSize, pool.OSSKU, "kubeletDiskType", "workloadRuntime",
	"kubeletConfig.containerLogMaxFiles", "linuxOSConfig.transparentHugePageEnabled",
}

// notInDefaultPool are the settings that only a pool's own resource has.
var notInDefaultPool = []string{
	pool.Mode, pool.OSType, pool.Priority, pool.EvictionPolicy, pool.SpotMaxPrice, pool.MaxUnavailable, noOutbound,
}

var attributes = pool.Attributes()

// namesOf returns every attribute name that a setting is read from.
func namesOf(a pool.Attribute) []string {
	switch a.Path {
	case pool.Taints:
		return []string{a.Names[0], criticalOnlyName}
	case portRange:
		return []string{a.Names[0] + "_min", a.Names[0] + "_max"}
	default:
		return a.Names
	}
}

// settingOf returns the ARM path behind an attribute, or behind a member of it.
func settingOf(name string) (string, bool) {
	for _, a := range attributes {
		if slices.ContainsFunc(namesOf(a), func(known string) bool { return pool.Within(name, known) }) {
			return a.Path, true
		}
	}
	return "", false
}

func isBlock(name string) bool {
	return slices.ContainsFunc(attributes, func(a pool.Attribute) bool { return strings.HasPrefix(a.Names[0], name+".") })
}

// values are a pool's attributes by dotted name. A block that is present is true.
type values map[string]any

func flatten(object any) values {
	flat := values{}
	flat.add("", object)
	return flat
}

func (v values) add(prefix string, object any) {
	members, _ := object.(map[string]any)
	for key, value := range members {
		name := prefix + strings.ToLower(key)
		items, listed := value.([]any)
		switch {
		case !listed || !isBlock(name):
			v[name] = value
		case len(items) > 0:
			v[name] = true
			v.add(name+".", items[0])
		}
	}
}

// unknownNames lists the attributes that after_unknown marks.
func unknownNames(prefix string, object any) []string {
	var names []string
	members, _ := object.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		name := prefix + strings.ToLower(key)
		if block := first(members[key]); block != nil && isBlock(name) {
			names = append(names, unknownNames(name+".", block)...)
		} else if hasUnknown(members[key]) {
			names = append(names, name)
		}
	}
	return names
}

func (v values) poolName(attribute string) string { return strings.ToLower(text(v[attribute])) }

// firstSet returns the value of the first of the names that is set.
func (v values) firstSet(names []string) any {
	for _, name := range names {
		if !isUnset(v[name]) {
			return v[name]
		}
	}
	return nil
}

// settings returns what the provider would send to ARM for these attributes, by ARM path.
func (v values) settings() map[string]any {
	settings := map[string]any{}
	for _, a := range attributes {
		if value := v.setting(a); value != nil {
			settings[a.Path] = value
		}
	}
	// Only here does 0 mean 0.
	zeroCounts := []string{pool.Count}
	if settings[pool.AutoScaling] != nil {
		zeroCounts = append(zeroCounts, pool.MinCount, pool.MaxCount)
	}
	for _, path := range zeroCounts {
		if settings[path] == nil {
			settings[path] = 0.0
		}
	}
	if settings[pool.MaxUnavailable] != nil && settings[pool.MaxSurge] == nil {
		settings[pool.MaxSurge] = "0"
	}
	if settings[swapFileSize] != nil && settings[cfsQuota] != nil {
		settings[failSwapOn] = false // AKS refuses a swap file without it
	}
	return settings
}

func (v values) setting(a pool.Attribute) any {
	names := namesOf(a)
	value := v.firstSet(names)
	block, _, _ := strings.Cut(names[0], ".")
	switch {
	case a.Path == cfsQuota && v[block] == true:
		return v[names[0]] != false
	case a.Path == noOutbound && v[block] == true:
		return v[names[0]] == false
	case value == nil:
		return nil
	}
	switch a.Path {
	case pool.Taints:
		if v[criticalOnlyName] == true {
			return append(slices.Clone(list(v[names[0]])), criticalTaint)
		}
	case portRange:
		return fmt.Sprint(v[names[0]], " ", v[names[1]])
	case hostPorts:
		return portsFromBlocks(list(value))
	case ipTags:
		return ipTagsFromMap(value)
	}
	return value
}

// portMembers are ARM's names for the attributes of an allowed_host_ports block.
var portMembers = map[string]string{"port_start": "portStart", "port_end": "portEnd", "protocol": "protocol"}

func portsFromBlocks(blocks []any) []any {
	var ports []any
	for _, block := range blocks {
		port := map[string]any{}
		for name, key := range portMembers {
			if value := member(block, name); !isUnset(value) {
				port[key] = value
			}
		}
		ports = append(ports, port)
	}
	return ports
}

func ipTagsFromMap(value any) []any {
	var tags []any
	byType, _ := value.(map[string]any)
	for _, tagType := range slices.Sorted(maps.Keys(byType)) {
		tags = append(tags, map[string]any{"ipTagType": tagType, "tag": byType[tagType]})
	}
	return tags
}

// attributesOf is the reverse of settings: the provider's view of a pool, without what is unset.
func attributesOf(p pool.Pool, isDefault bool) values {
	v := values{nameName: p.Name}
	for _, a := range attributes {
		if hasAttribute(a.Path, isDefault) {
			v.setFromPool(a, p, isDefault)
		}
	}
	for block, path := range objectBlocks {
		if p.Properties.Get(path) != nil {
			v[block] = true
		}
	}
	return v
}

func hasAttribute(path string, isDefault bool) bool {
	if isDefault && slices.Contains(notInDefaultPool, path) || !isDefault && path == pool.Type {
		return false
	}
	return slices.ContainsFunc(attributes, func(a pool.Attribute) bool { return a.Path == path })
}

func (v values) setFromPool(a pool.Attribute, p pool.Pool, isDefault bool) {
	names, value := namesOf(a), p.Properties.Get(a.Path)
	switch {
	case a.Path == cfsQuota && p.Properties.Get(pool.KubeletConfig) != nil:
		v[names[0]] = value == true
	case a.Path == noOutbound && value != nil:
		v[names[0]] = value != true
	case a.Path == pool.Count && p.Autoscaled(), a.Path == pool.Type && value == pool.VirtualMachines:
	case a.Path == pool.Count || a.Path == pool.MinCount && p.Autoscaled():
		v[names[0]] = float64(p.Properties.Int(a.Path))
	case isUnset(value), (a.Path == pool.MaxSurge || a.Path == pool.MaxUnavailable) && strings.TrimSuffix(text(value), "%") == "0" && !isDefault:
	case a.Path == pool.Taints && isDefault:
		if slices.ContainsFunc(p.Properties.Strings(a.Path), func(taint string) bool { return strings.EqualFold(taint, criticalTaint) }) {
			v[criticalOnlyName] = true
		}
	case a.Path == portRange:
		var low, high float64
		if _, err := fmt.Sscan(text(value), &low, &high); err == nil {
			v[names[0]], v[names[1]] = low, high
		}
	case a.Path == hostPorts:
		v[names[0]] = blocksFromPorts(list(value))
	case a.Path == ipTags:
		byType := map[string]any{}
		for _, tag := range list(value) {
			byType[text(member(tag, "ipTagType"))] = member(tag, "tag")
		}
		v[names[0]] = byType
	default:
		v[names[0]] = value
	}
}

func blocksFromPorts(ports []any) []values {
	var blocks []values
	for _, port := range ports {
		block := values{}
		for name, key := range portMembers {
			block[name] = member(port, key)
		}
		blocks = append(blocks, block)
	}
	return blocks
}
