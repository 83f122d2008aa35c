package scheduling

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/aksrotate/aksrotate/internal/pool"
)

const (
	allowedUnsafeSysctls = "kubeletConfig.allowedUnsafeSysctls"
	workloadRuntime      = "workloadRuntime"
)

// safeSysctls are allowed by every kubelet (kubernetes.io/docs/tasks/administer-cluster/sysctl-cluster).
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies", "net.ipv4.ping_group_range",
	"net.ipv4.ip_unprivileged_port_start", "net.ipv4.ip_local_reserved_ports", "net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_fin_timeout",
	"net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem",
}

// Requirement is something that a pod needs of its node, and that the scheduler does not check.
type Requirement struct {
	// What is as in "the unsafe sysctl net.core.somaxconn".
	What string
	// Setting is the path of the pool property that provides it.
	Setting string
}

// MayHaveRequirements is a quick test for whether [UnmetRequirement] can find anything.
func MayHaveRequirements(spec *corev1.PodSpec) bool {
	return spec.RuntimeClassName != nil || spec.SecurityContext != nil && len(spec.SecurityContext.Sysctls) > 0
}

// UnmetRequirement finds what a pod gets from one pool's settings and would not get from another's.
// The scheduler would bind the pod there all the same, and the kubelet would refuse it.
func UnmetRequirement(spec *corev1.PodSpec, from, to pool.Pool) (requirement Requirement, found bool) {
	if security := spec.SecurityContext; security != nil {
		for _, s := range security.Sysctls {
			name := sysctl.NormalizeName(s.Name)
			if !slices.Contains(safeSysctls, name) && allowsSysctl(from, name) && !allowsSysctl(to, name) {
				return Requirement{"the unsafe sysctl " + s.Name, allowedUnsafeSysctls}, true
			}
		}
	}
	class, runtime := ptr.Deref(spec.RuntimeClassName, ""), from.Properties.Text(workloadRuntime)
	special := runtime != "" && !strings.EqualFold(runtime, "OCIContainer")
	// Every node has the handlers runc and, with a GPU, nvidia.
	if special && !slices.Contains([]string{"", "runc", "nvidia"}, class) && !strings.EqualFold(runtime, to.Properties.Text(workloadRuntime)) {
		return Requirement{"RuntimeClass " + class, workloadRuntime}, true
	}
	return Requirement{}, false
}

func allowsSysctl(p pool.Pool, name string) bool {
	return slices.ContainsFunc(p.Properties.Strings(allowedUnsafeSysctls), func(pattern string) bool {
		_, allowed, isPrefix := sysctl.GetNamespace(pattern)
		return name == allowed || isPrefix && strings.HasPrefix(name, allowed)
	})
}
