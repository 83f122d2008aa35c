package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/aksrotate/aksrotate/test/sandbox/observer"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

// name is that of the pool and the namespace, and the key of the label and the taint that keep the workload to itself.
const name = "aksrtrial"

type trial struct {
	binary, clusterID, kubeconfig, size, image string
	env                                        []string
	log                                        io.Writer
}

func (t trial) run(ctx context.Context) error {
	if t.clusterID == "" || t.kubeconfig == "" {
		return errNotNamed
	}
	client, err := t.connect()
	if err != nil {
		return err
	}
	if err := workloads.Apply(ctx, client, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
		return err
	}
	err = t.rotate(ctx, client)
	if left := t.cleanUp(context.WithoutCancel(ctx), client); left != nil {
		return errors.Join(err, fmt.Errorf("clean up: %w\nPools and a namespace named %s* may be left, and cost money", left, name))
	}
	return err
}

// connect makes sure that all that the clean-up may remove is the trial's own.
func (t trial) connect() (kubernetes.Interface, error) {
	// aksrotate refuses a kubeconfig that leads to another cluster.
	status, err := t.ask("status", "status", "--kubeconfig", t.kubeconfig)
	if err != nil {
		return nil, err
	}
	if status != "idle" {
		return nil, fmt.Errorf("a run is %s on this cluster: see aksrotate status", status)
	}
	pools, err := t.pools()
	if err != nil {
		return nil, err
	}
	if pools != "" {
		return nil, fmt.Errorf("the cluster already has a pool named %s: retire it first", pools)
	}
	config, err := clientcmd.BuildConfigFromFlags("", t.kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = 20, 40
	return kubernetes.NewForConfig(config)
}

func (t trial) rotate(ctx context.Context, client kubernetes.Interface) error {
	add := t.command("rotate", "--yes", "--file", "-")
	add.Stdin = strings.NewReader(fmt.Sprintf(
		`{"pools": [{"name": %[1]q, "vmSize": %[2]q, "count": 1, "maxPods": 30, "nodeLabels": {%[1]q: "true"}, "nodeTaints": ["%[1]s=true:NoSchedule"]}]}`, name, t.size))
	if err := add.Run(); err != nil {
		return fmt.Errorf("add the pool: %w", err)
	}
	objects := t.workload()
	if err := workloads.Apply(ctx, client, objects...); err != nil {
		return err
	}
	if err := workloads.WaitReady(ctx, client, objects...); err != nil {
		return err
	}
	watcher, err := observer.Start(ctx, client)
	if err != nil {
		return err
	}
	defer watcher.Stop()

	change := []string{"--pool", name, "--max-pods", "40", "--temp-name", name + "tmp"}
	if err := t.command(append([]string{"rotate", "--yes"}, change...)...).Run(); err != nil {
		return fmt.Errorf("replace the pool: %w", err)
	}
	if err := t.command(append([]string{"plan", "--detailed-exitcode"}, change...)...).Run(); err != nil {
		return fmt.Errorf("the same request should now have nothing to do: %w", err)
	}
	report, err := watcher.Report(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(t.log, "\nWhat an independent observer saw:\n\n%s\n", report)
	disturbed := slices.DeleteFunc(append(report.Outages(), report.BrokenPDBs()...), func(key string) bool { return !strings.HasPrefix(key, name+"/") })
	if len(disturbed) > 0 {
		return fmt.Errorf("these went down or below their PDB: %v", disturbed)
	}
	return nil
}

// workload has a Deployment that moves by eviction and one that moves by a rolling restart.
func (t trial) workload() []runtime.Object {
	tweaks := []workloads.Tweak{
		workloads.NodeSelector(name, "true"), workloads.Tolerate(name),
		func(pod *corev1.PodTemplateSpec) { pod.Spec.Containers[0].Image = t.image },
	}
	return []runtime.Object{
		workloads.Deployment(name, "web", 2, tweaks...), workloads.MinAvailable(name, "web", "1"),
		workloads.Deployment(name, "single", 1, tweaks...),
	}
}

// cleanUp removes the workload first, so that nothing holds up a drain.
func (t trial) cleanUp(ctx context.Context, client kubernetes.Interface) error {
	if err := client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		pods, err := client.CoreV1().Pods(name).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		deployments, err := client.AppsV1().Deployments(name).List(ctx, metav1.ListOptions{})
		return err == nil && len(pods.Items)+len(deployments.Items) == 0, err
	}); err != nil {
		return fmt.Errorf("wait for the workload to go: %w", err)
	}
	status, err := t.ask("status", "status")
	if err == nil && status != "idle" {
		err = t.command("rollback", "--yes").Run()
	}
	if err != nil {
		return err
	}
	if pools, err := t.pools(); err != nil || pools == "" {
		return err
	}
	return t.command("retire", "--yes", "--pool", name).Run()
}

// pools names those that could be the trial's.
func (t trial) pools() (string, error) {
	return t.ask("join(', ', pools[?starts_with(name, '"+name+"')].name)", "export")
}

func (t trial) ask(query string, args ...string) (string, error) {
	command := t.command(append(args, "--output", "tsv", "--query", query)...)
	command.Stdout = nil
	answer, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("aksrotate %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(answer)), nil
}

// command takes no context: Ctrl-C reaches aksrotate from the terminal, and a second signal would keep it from saving its place.
func (t trial) command(args ...string) *exec.Cmd {
	fmt.Fprintf(t.log, "\n$ aksrotate %s\n", strings.Join(args, " "))
	command := exec.Command(t.binary, append(args, "--cluster-id", t.clusterID)...)
	command.Env, command.Stdout, command.Stderr = t.env, t.log, t.log
	return command
}
