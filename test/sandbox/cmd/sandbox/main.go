// Command sandbox runs a local AKS cluster with a small shop's workloads, or a platform's add-ons.
//
//	sandbox up    keep it running, and print its environment
//	sandbox demo  rotate its pool, and show what the workloads went through
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/aksrotate/aksrotate/test/sandbox"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
	"github.com/aksrotate/aksrotate/test/sandbox/kubelet"
	"github.com/aksrotate/aksrotate/test/sandbox/workloads"
)

var errUsage = errors.New("usage: sandbox up [--binary PATH] [--scenario shop|platform] | sandbox demo [--binary PATH]")

// scenario returns the workloads to deploy.
type scenario func() []runtime.Object

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	scenarios := map[string]scenario{"shop": workloads.Shop, "platform": workloads.Platform}
	flags := flag.NewFlagSet("sandbox", flag.ExitOnError)
	binary := flags.String("binary", "bin/aksrotate", "the aksrotate program to run")
	name := flags.String("scenario", "shop", "the workloads that up deploys: shop or platform")
	commands := map[string]func(ctx context.Context, binary string) error{
		"up":   func(ctx context.Context, binary string) error { return up(ctx, binary, scenarios[*name]) },
		"demo": demo,
	}
	if len(args) == 0 || commands[args[0]] == nil || flags.Parse(args[1:]) != nil || flags.NArg() > 0 || scenarios[*name] == nil {
		return errUsage
	}
	found, err := exec.LookPath(*binary)
	if err != nil {
		return fmt.Errorf("find aksrotate; run `make build`: %w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return commands[args[0]](ctx, found)
}

func start(ctx context.Context, deploy scenario, pools ...arm.Pool) (*sandbox.Sandbox, error) {
	fmt.Fprintln(os.Stderr, "Starting a Kubernetes control plane and a simulated Azure on 127.0.0.1...")
	s, err := sandbox.Start(ctx, sandbox.Options{ARM: arm.Options{Pools: pools, Behaviour: arm.Behaviour{OperationDuration: time.Second, RetryAfter: "1"}}})
	if err != nil {
		return nil, err
	}
	objects := deploy()
	if err = workloads.Apply(ctx, s.Client, objects...); err == nil {
		err = workloads.WaitReady(ctx, s.Client, objects...)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	// Set only now, so that nobody waits for the first pods.
	s.Kubelet.SetDelays(kubelet.Delays{Start: 2 * time.Second, Stop: time.Second})
	return s, nil
}
