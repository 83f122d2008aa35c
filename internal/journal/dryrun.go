package journal

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/kube"
)

// DryRun asks whether the journal and the lock could be written in a namespace. An access review does
// not know: a policy may refuse what RBAC grants, and the namespace may not exist.
func DryRun(ctx context.Context, client kubernetes.Interface, namespace string) (journal, lock cluster.Admission) {
	meta := metav1.ObjectMeta{Name: Name, Labels: managedBy}
	return dryRunWrite(ctx, client.CoreV1().ConfigMaps(namespace), &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{recordKey: "{}"}}),
		dryRunWrite(ctx, client.CoordinationV1().Leases(namespace), &coordinationv1.Lease{ObjectMeta: meta})
}

type objectClient[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// dryRunWrite updates the object that is there, or else creates the fresh one.
func dryRunWrite[T any](ctx context.Context, client objectClient[T], fresh T) cluster.Admission {
	noNamespace := false
	admission := kube.AskDryRun(ctx, func(ctx context.Context, dryRun []string) error {
		stored, err := client.Get(ctx, Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = client.Create(ctx, fresh, metav1.CreateOptions{DryRun: dryRun})
			noNamespace = apierrors.IsNotFound(err)
		} else if err == nil {
			_, err = client.Update(ctx, stored, metav1.UpdateOptions{DryRun: dryRun})
		}
		// Admission comes before these, which mean that a run is writing the object.
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	if noNamespace {
		admission.Result = cluster.AdmissionNoNamespace
	}
	return admission
}
