package sandbox

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// azScript sends its arguments to the sandbox as one line, and gets back an
// exit status on one line followed by the output. Bash can open a socket by
// itself, so nothing needs compiling or installing.
const azScript = `#!/usr/bin/env bash
exec 3<>/dev/tcp/%s || exit 1
echo "$*" >&3
read -r status <&3
if [ "$status" = 0 ]; then cat <&3; else cat <&3 >&2; fi
exit "${status:-1}"
`

// tokenIssuer returns an access token for a resource, and when it expires.
type tokenIssuer func(resource string) (token string, expires time.Time)

// standInAz answers `az account get-access-token`, which is all that azidentity asks of az.
type standInAz struct {
	listener  net.Listener
	issue     tokenIssuer
	loggedOut atomic.Bool
}

// startAz writes the program az into bin and serves it until stop is called.
func startAz(ctx context.Context, bin string, issue tokenIssuer) (*standInAz, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the stand-in az: %w", err)
	}
	az := &standInAz{listener: listener, issue: issue}
	script := fmt.Appendf(nil, azScript, strings.Replace(listener.Addr().String(), ":", "/", 1))
	if err := writeProgram(filepath.Join(bin, "az"), script); err != nil {
		az.stop()
		return nil, fmt.Errorf("start the stand-in az: %w", err)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go az.serve(conn)
		}
	}()
	return az, nil
}

func writeProgram(path string, content []byte) error {
	// A child forked by a parallel test would inherit the open file, and running it would fail as busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, 0o700)
}

func (az *standInAz) stop() { _ = az.listener.Close() }

func (az *standInAz) serve(conn net.Conn) {
	defer conn.Close()
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return
	}
	status, output := az.run(strings.Fields(line))
	_, _ = fmt.Fprintf(conn, "%d\n%s\n", status, output) // the caller may have been killed
}

func (az *standInAz) run(args []string) (status int, output string) {
	flag := slices.Index(args, "--resource")
	if flag < 2 || flag == len(args)-1 || args[0] != "account" || args[1] != "get-access-token" {
		return 2, "ERROR: the sandbox's az knows only: az account get-access-token --resource RESOURCE"
	}
	if az.loggedOut.Load() {
		return 1, "ERROR: Please run 'az login' to setup account."
	}
	token, expires := az.issue(args[flag+1])
	reply, err := json.Marshal(struct {
		AccessToken string `json:"accessToken"`
		ExpiresOn   int64  `json:"expires_on"`
		TokenType   string `json:"tokenType"`
	}{token, expires.Unix(), "Bearer"})
	if err != nil {
		return 1, "ERROR: " + err.Error()
	}
	return 0, string(reply)
}
