package preflight

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

func hostPath(path string, readOnly bool) workloads.Tweak {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
		t.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host", ReadOnly: readOnly}}
	}
}

func hostPathVolume(w *world) {
	w.withDisk("").Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/mnt/data"}}
}

// staged runs a StatefulSet of three pods whose template has changed.
func staged(strategy appsv1.StatefulSetUpdateStrategy) func(*world) {
	return func(w *world) {
		vault := workloads.StatefulSet(shop, "vault", 3, workloads.Label(appsv1.StatefulSetRevisionLabel, "vault-1"))
		vault.Spec.UpdateStrategy, vault.Status.UpdateRevision = strategy, "vault-2"
		w.run("old", vault)
	}
}

func partition(at int32) appsv1.StatefulSetUpdateStrategy {
	return appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &at}}
}

func noneReady(w *world) {
	for _, pod := range w.Objects.Pods {
		unready(pod)
	}
}

var lossCases = []checkCase{
	{"a hostPath PersistentVolume", "block local-volume shop-data", says("shop/data", "aks-old-0", "/mnt/data"),
		hostPathVolume, func(w *world) { w.Objects.Pods[0].Spec.NodeName = "aks-sys-0" }},
	{"a hostPath PersistentVolume that no pod mounts", "warn local-volume shop-data", says("/mnt/data"), both(hostPathVolume, noPods), tagOnly},
	{"a CSI driver for local disks", "block local-volume shop-cache", nil, both(localVolumeOn("aks-old-1"), func(w *world) {
		const key = "topology.topolvm.io/node"
		w.nodes("old")[1].Labels[key] = "aks-old-1"
		spec := &w.Objects.Volumes[0].Spec
		spec.Local, spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = nil, key
	}), localVolumeOn("aks-sys-1")},
	{"a writable hostPath", "warn local-volume shop/web", says("/var/lib/mysql"), web(1, hostPath("/var/lib/mysql", false)), both(noPods, web(1, hostPath("/var/lib/mysql", true)))},
	{"a DaemonSet's data, but not the node's logs", "warn local-volume shop/agent", says("/var/lib/longhorn"),
		agent(hostPath("/var/lib/longhorn", false)), both(noPods, agent(hostPath("/var/log/", false)))},

	{"OnDelete", "warn staged-revision shop/vault", says("3 pods", "vault-2", "OnDelete"),
		staged(appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}), func(w *world) { w.Objects.StatefulSets[0].Status.UpdateRevision = "vault-1" }},
	{"above a partition", "warn staged-revision shop/vault", says("1 pod to"), staged(partition(2)), func(w *world) { w.Objects.StatefulSets[0].Spec.UpdateStrategy = partition(3) }},
	{"a DaemonSet", "warn staged-revision shop/agent", nil, both(agent(), func(w *world) {
		w.Objects.DaemonSets[0].Spec.UpdateStrategy.Type, w.Objects.DaemonSets[0].Status.CurrentNumberScheduled = appsv1.OnDeleteDaemonSetStrategyType, 2
	}), func(w *world) { w.Objects.DaemonSets[0].Status.UpdatedNumberScheduled = 2 }},

	{"a pod that has run for days", "warn waits-for-pods shop/report", says("12d", "--evict"),
		both(job, func(w *world) { w.Objects.Pods[0].CreationTimestamp.Time = w.Objects.ReadAt.AddDate(0, 0, -12) }), evictJobs(true)},
	{"every pod crash-loops", "warn budget-closed shop/web", says("2 unready pods", "unhealthyPodEvictionPolicy: AlwaysAllow"),
		both(web(2), noneReady, pdb(workloads.MaxUnavailable, "1")), alwaysAllow},
	{"the only pod crash-loops", "warn budget-closed shop/web", says("1 unready pod"), both(singleton(), noneReady, pdb(workloads.MaxUnavailable, "1")), allReady},
	{"replicas share a disk", "block budget-never-opens shop/web", says("2 share a ReadWriteOnce disk"),
		both(sharingADisk(2), pdb(workloads.MaxUnavailable, "1")), pdb(workloads.MaxUnavailable, "2")},
	{"an operator's only pod", "block budget-never-opens shop/web", says("minAvailable is 1 of 1"),
		both(singleton(), pdb(workloads.MinAvailable, "1"), func(w *world) {
			w.Objects.StatefulSets[0].OwnerReferences = ownedBy("monitoring.coreos.com/v1", "Prometheus", "web")
		}), pdb(workloads.MaxUnavailable, "1")},
}
