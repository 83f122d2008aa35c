package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhichHostPathsHoldAWorkloadsData(t *testing.T) {
	for path, want := range map[string]bool{
		"/mnt/data": true, "/usr/local/pgdata": true, "/usr/share/elasticsearch/data": true, "/var/lib/docker/volumes/db": true, "/var/logs": true,
		"/": false, "/usr/": false, "/usr/src": false, "/var/log/pods": false, "/var/lib/docker": false, "/var/lib/docker/containers": false,
	} {
		source := &corev1.HostPathVolumeSource{Path: path}
		if got := holdsData(source); got != want {
			t.Errorf("as a pod's own volume, %s holds data: %t, want %t", path, got, want)
		}
		var volume corev1.PersistentVolume
		if volume.Spec.HostPath = source; !LocalVolume(&volume) {
			t.Errorf("a PersistentVolume at %s is not taken for local", path)
		}
	}
}
