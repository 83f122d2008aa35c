package cli

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// azFlags returns the lines of the list, each as the spellings of one flag and then a value, if it takes one.
func azFlags(t *testing.T) (lines [][]string) {
	t.Helper()
	text, err := os.ReadFile("testdata/az-flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			lines = append(lines, words)
		}
	}
	return lines
}

func TestEveryFlagOfAzWorksOrSaysWhatToType(t *testing.T) {
	isolate(t, "")
	lines := azFlags(t)
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"kubelet.json": `{"podMaxPids": 99}`, "linux.json": `{"swapFileSizeMB": 64}`, "dns.json": `{"mode": "Required"}`} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range lines {
		for spelling := range strings.SplitSeq(line[0], ",") {
			args := append([]string{"rotate", spelling}, line[1:]...)
			if instead := insteadOfAzFlag[strings.TrimLeft(spelling, "-")]; instead != "" {
				exit, _, stderr := run(t, args...)
				if exit != ExitError || !strings.Contains(stderr, instead) {
					t.Errorf("%s exits %d with %s", args, exit, stderr)
				}
				continue
			}
			a, flags, err := parse(t, args...)
			var edits []pool.Edit
			if err == nil {
				edits, err = a.poolEdits(flags)
			}
			changesNothing := len(changedPoolFlags(flags)) > 0 && len(edits) == 0 && !strings.Contains(line[0], "update-cluster-autoscaler") && spelling != "--aks-custom-headers"
			if err != nil || len(flags.Args()) > 0 || changesNothing {
				t.Errorf("%s gives the edits %v, the stray words %q and the error %v", args, edits, flags.Args(), err)
			}
		}
	}
}

func TestWhatAHintSaysToSetCanBeSet(t *testing.T) {
	isolate(t, "")
	for flag, instead := range insteadOfAzFlag {
		if match := regexp.MustCompile(`--set '?([^' ]+)`).FindStringSubmatch(instead); match != nil {
			a, flags, err := parse(t, "plan", "--set", match[1])
			if err == nil {
				_, err = a.poolEdits(flags)
			}
			if err != nil {
				t.Errorf("--%s: %v", flag, err)
			}
		}
	}
}

func TestAzsWaysToPrintLess(t *testing.T) {
	isolate(t, "")
	for line, want := range map[string]struct {
		exit           int
		stdout, stderr bool
	}{
		"version -o none":                           {ExitOK, false, false},
		"version -o jsonc":                          {ExitOK, true, false},
		"version -o yamlc":                          {ExitOK, true, false},
		"version -o tsv -o json":                    {ExitOK, true, true},
		"version -o tsv -o json --only-show-errors": {ExitOK, true, false},
		"plan -o none --only-show-errors":           {ExitError, false, true},
	} {
		exit, stdout, stderr := run(t, strings.Fields(line)...)
		if exit != want.exit || (stdout != "") != want.stdout || (stderr != "") != want.stderr {
			t.Errorf("%s exits %d with %q and on stderr %q", line, exit, stdout, stderr)
		}
	}
}

func TestTheLastOfARepeatedFlagWinsWithAWarning(t *testing.T) {
	isolate(t, "")
	for line, want := range map[string]string{
		"--pool web --pool batch":                     `--pool is given again, so "web" is ignored: plan and rotate take several with --pools`,
		"-n web --nodepool-name=batch":                `--pool is given again, so "web" is ignored: plan and rotate take several with --pools`,
		"-s A --vm-size B":                            `--node-vm-size is given again, so "A" is ignored`,
		"--soak 1s --soak 2s":                         `--soak is given again, so "1s" is ignored`,
		"--dry-run --dry-run=false":                   `--dry-run is given again, so "true" is ignored`,
		"--verify-cmd secret --verify-cmd b":          "--verify-cmd is given again, so its earlier value is ignored",
		"-g a -g a -y -y --zones 1 2 -z 3":            "",
		"--allow quota downtime --set a=1 --set b=2":  "",
		"--wait-for a=b --wait-for c=d --pools a b c": "",
	} {
		_, _, stderr := run(t, strings.Fields("rotate --progress json "+line)...)
		var got string
		for text := range strings.Lines(stderr) {
			var event struct{ Type, Message string }
			if json.Unmarshal([]byte(text), &event) == nil && event.Type == "warning" {
				got += event.Message
			}
		}
		if got != want {
			t.Errorf("%s warns %q, want %q", line, got, want)
		}
	}
	a, flags, _ := parse(t, "plan", "-s", "A", "--vm-size", "B")
	edits, err := a.poolEdits(flags)
	same(t, nil, err)
	same(t, []pool.Edit{{Path: pool.VMSize, Value: "B"}}, edits)
}
