package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/aksrotate/aksrotate/internal/rotate"
)

// verifier runs --verify-cmd. Names reach it in the environment, never in its text.
func (a *app) verifier(commandLine string) func(context.Context, rotate.Deletion) error {
	if isBlank(commandLine) {
		return nil
	}
	return func(ctx context.Context, deletion rotate.Deletion) error {
		output := a.terminal.Log()
		defer func() { _ = output.Close() }()
		command := shellCommand(ctx, commandLine)
		command.Stdout, command.Stderr, command.WaitDelay = output, output, 2*time.Second
		command.Env = append(os.Environ(),
			"AKSROTATE_VERIFY_POOL="+deletion.Pool,
			"AKSROTATE_VERIFY_TO="+deletion.To,
			"AKSROTATE_VERIFY_NODES="+strings.Join(deletion.Nodes, " "),
		)
		// ErrWaitDelay means that the command succeeded, and left a background job that holds its output open.
		if err := command.Run(); !errors.Is(err, exec.ErrWaitDelay) {
			return err
		}
		return nil
	}
}
