package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aksrotate/aksrotate/test/sandbox"
)

const envFile = ".sandbox/env"

func up(ctx context.Context, binary string, deploy scenario) error {
	folder, err := filepath.Abs(filepath.Dir(binary))
	if err != nil {
		return err
	}
	s, err := start(ctx, deploy, sandbox.ExamplePools()...)
	if err != nil {
		return err
	}
	defer s.Stop()
	script := exports(append(s.Env(), "KUBECONFIG="+s.Kubeconfig), os.Getenv("PATH"), folder)
	if err := os.MkdirAll(filepath.Dir(envFile), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(envFile, []byte(script), 0o600); err != nil {
		return err
	}
	defer os.Remove(envFile)
	fmt.Print(script)
	fmt.Fprintf(os.Stderr, "\nThe sandbox is up. In another shell, run: . %s\nPress Ctrl-C to stop it.\n", envFile)
	<-ctx.Done()
	return nil
}

// exports turns an environment into commands for the user's own shell, which
// keeps its HOME, and its PATH in place of the one that this process inherited.
func exports(env []string, inheritedPath, binaryFolder string) string {
	var script strings.Builder
	for _, variable := range env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "HOME":
		case "PATH":
			fmt.Fprintf(&script, "export PATH=%s\"$PATH\"\n", quote(binaryFolder+":"+strings.TrimSuffix(value, inheritedPath)))
		default:
			fmt.Fprintf(&script, "export %s=%s\n", name, quote(value))
		}
	}
	return script.String()
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
