package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/aksrotate/aksrotate/test/sandbox/tools"
)

const (
	pollInterval = 25 * time.Millisecond
	startTimeout = 3 * time.Minute
	logTailBytes = 2000
)

var errPortTaken = errors.New("port taken")

// process is one running program of the control plane.
type process struct {
	name, log string
	cmd       *exec.Cmd
	exited    chan struct{}
}

func startProcess(dir, name string, args ...string) (*process, error) {
	path, err := tools.Path(name)
	if err != nil {
		return nil, err
	}
	p := &process{name: name, log: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	defer log.Close()
	p.cmd = exec.Command(path, args...) // It outlives the call, and kill ends it.
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = dir, log, log, childAttributes()
	// Nothing is inherited: no proxy, no ETCD_ setting, no in-cluster address.
	// Collecting garbage less often saves CPU, which is scarcer than memory.
	p.cmd.Env = []string{"HOME=" + dir, "GOGC=200", "ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the thread that forked ends, so hold it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the log says more than the status
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

func (p *process) kill() {
	if p == nil {
		return
	}
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// alive returns nil while the process runs, and then the end of its log.
func (p *process) alive() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	log, _ := os.ReadFile(p.log)
	if strings.Contains(string(log), "address already in use") {
		return fmt.Errorf("%s exited: %w", p.name, errPortTaken)
	}
	return fmt.Errorf("%s exited:\n%s", p.name, log[max(0, len(log)-logTailBytes):])
}

// await retries check until it passes or the process exits.
func (p *process) await(ctx context.Context, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		// Whoever took the port may never answer.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		last = check(ctx)
		return last == nil, p.alive()
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("wait for %s: %w", p.name, errors.Join(err, last))
	}
	return err
}

func listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	return listener, nil
}

// freeAddresses returns distinct loopback addresses that were free a moment ago.
func freeAddresses(ctx context.Context, n int) ([]string, error) {
	var addresses []string
	for range n {
		listener, err := listen(ctx)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
