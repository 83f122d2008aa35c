package main

import (
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/controlplane"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

const (
	podsPerNode = 30
	replicas    = 10
	namespace   = "shop"
	// antiAffinityEvery and withoutPDBEvery say which Deployments have hard anti-affinity, and which have no PDB.
	antiAffinityEvery, withoutPDBEvery = 10, 4
)

// startCluster returns a sandbox whose one pool has the nodes, with podsPerNode
// pods on each. Real controllers make one Deployment, and the rest are stored as its copies.
func startCluster(ctx context.Context, nodes int) (*sandbox.Sandbox, error) {
	s, err := sandbox.Start(ctx, sandbox.Options{ARM: arm.Options{
		Cluster: `{"networkProfile":{"podCidr":"10.128.0.0/9"}}`,
		Pools:   []arm.Pool{arm.SystemPool("default", "Standard_D4s_v3", nodes)},
	}})
	if err != nil {
		return nil, err
	}
	for _, quota := range []string{"cores", "standardDSv3Family", "standardDSv5Family"} {
		s.ARM.SetQuota(quota, 100*nodes)
	}
	if err := populate(ctx, s); err != nil {
		s.Stop()
		return nil, fmt.Errorf("fill the cluster: %w", err)
	}
	return s, nil
}

func populate(ctx context.Context, s *sandbox.Sandbox) error {
	original, err := deployOriginal(ctx, s)
	if err != nil {
		return err
	}
	s.ControlPlane.StopControllers()
	s.Kubelet.Stop()
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	// The original counts as the first.
	for number := 1; number < len(nodes.Items)*podsPerNode/replicas; number++ {
		if err := s.ControlPlane.Store(ctx, original.copy(number, nodes.Items)...); err != nil {
			return err
		}
	}
	return nil
}

// service is a Deployment with all that belongs to it.
type service struct {
	deployment appsv1.Deployment
	replicaSet appsv1.ReplicaSet
	pdb        policyv1.PodDisruptionBudget
	pod        corev1.Pod
}

// ordinary gives a pod the bulk of a real one.
func ordinary(t *corev1.PodTemplateSpec) {
	t.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "8080"}
	main := &t.Spec.Containers[0]
	main.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	main.Resources.Limits = main.Resources.Requests
	for i := range 8 {
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of an ordinary length"})
	}
}

func deployOriginal(ctx context.Context, s *sandbox.Sandbox) (*service, error) {
	objects := []runtime.Object{
		workloads.Deployment(namespace, "original", replicas, workloads.Requests("100m", "256Mi"), workloads.EmptyDir(), ordinary),
		workloads.MaxUnavailable(namespace, "original", "1"),
	}
	if err := workloads.Apply(ctx, s.Client, objects...); err != nil {
		return nil, err
	}
	if err := workloads.WaitReady(ctx, s.Client, objects...); err != nil {
		return nil, err
	}
	all := metav1.ListOptions{}
	deployments, err := s.Client.AppsV1().Deployments(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	replicaSets, err := s.Client.AppsV1().ReplicaSets(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	pdbs, err := s.Client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	pods, err := s.Client.CoreV1().Pods(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	return &service{deployments.Items[0], replicaSets.Items[0], pdbs.Items[0], pods.Items[0]}, nil
}

// copy returns the service under another name, with its pods on the nodes in turn.
func (s *service) copy(number int, nodes []corev1.Node) []controlplane.Object {
	app := fmt.Sprintf("service-%04d", number)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{workloads.AppLabel: app}}
	rename := func(object *metav1.ObjectMeta, name string, owner *metav1.ObjectMeta) {
		object.Name, object.UID, object.ResourceVersion = name, uuid.NewUUID(), ""
		if owner != nil {
			object.OwnerReferences[0].Name, object.OwnerReferences[0].UID = owner.Name, owner.UID
			maps.Copy(object.Labels, selector.MatchLabels)
		}
	}
	deployment, replicaSet, pdb := s.deployment.DeepCopy(), s.replicaSet.DeepCopy(), s.pdb.DeepCopy()
	rename(&deployment.ObjectMeta, app, nil)
	rename(&replicaSet.ObjectMeta, app+"-"+replicaSet.Labels[appsv1.DefaultDeploymentUniqueLabelKey], &deployment.ObjectMeta)
	rename(&pdb.ObjectMeta, app, nil)
	deployment.Spec.Selector, replicaSet.Spec.Selector, pdb.Spec.Selector = selector, selector, selector
	template := &deployment.Spec.Template
	template.Labels = selector.MatchLabels
	if number%antiAffinityEvery == 0 {
		workloads.HardAntiAffinity(corev1.LabelHostname)(template)
	}
	replicaSet.Spec.Template = *template

	objects := []controlplane.Object{deployment, replicaSet}
	if number%withoutPDBEvery != 0 {
		objects = append(objects, pdb)
	}
	for i := range replicas {
		pod := s.pod.DeepCopy()
		rename(&pod.ObjectMeta, fmt.Sprint(replicaSet.Name, "-", i), &replicaSet.ObjectMeta)
		pod.Spec.NodeName, pod.Spec.Affinity = nodes[(number*replicas+i)%len(nodes)].Name, template.Spec.Affinity
		objects = append(objects, pod)
	}
	return objects
}
