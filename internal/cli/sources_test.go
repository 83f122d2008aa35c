package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/render"
	"github.com/aksrotate/aksrotate/internal/settings"
)

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func says(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

// isolate leaves the test with no settings but this config file, so that no cluster is named.
func isolate(t *testing.T, config string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AKSROTATE_") || strings.HasPrefix(name, "AZURE_") {
			t.Setenv(name, "")
		}
	}
	folder := t.TempDir()
	t.Setenv("AZURE_CONFIG_DIR", folder)
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
	t.Setenv("AKSROTATE_CONFIG", filepath.Join(folder, "config.yaml"))
	if err := os.WriteFile(os.Getenv("AKSROTATE_CONFIG"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
}

// parse reads a command line and its settings, and runs nothing.
func parse(t *testing.T, args ...string) (*app, *pflag.FlagSet, error) {
	t.Helper()
	a := &app{terminal: render.NewTerminal(strings.NewReader(""), io.Discard, io.Discard, os.Getenv)}
	root := a.newRoot()
	command, rest, err := root.Find(expandLists(args))
	if err == nil {
		err = command.ParseFlags(rest)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a, command.Flags(), a.loadSettings(root, command.Flags())
}

// parseInto reads a command line into options that the test holds.
func parseInto(t *testing.T, o *runOptions, line string) *app {
	t.Helper()
	a := &app{terminal: render.NewTerminal(strings.NewReader(""), io.Discard, io.Discard, os.Getenv)}
	root, command := a.newRoot(), &cobra.Command{}
	a.addRunFlags(command, o)
	same(t, nil, command.ParseFlags(strings.Fields(line)))
	same(t, nil, a.loadSettings(root, command.Flags()))
	return a
}

func TestAVersion1ConfigFileIsReadAsWrittenHoweverItIsSaved(t *testing.T) {
	text, err := os.ReadFile("testdata/config-v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plain := string(text)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
	for _, variant := range []string{plain, "\ufeff" + plain, utf16, "---\n" + plain + "---\n", strings.Replace(plain, "soak:", "Soak:", 1)} {
		isolate(t, variant)
		want := map[string]string{
			"subscription": "Shop Production", "resource-group": "010", "cluster-name": "1.10", "cluster-id": "", "cloud": "AzureUSGovernment",
			"arm-endpoint": "https://127.0.0.1:1", "ca-bundle": "ca.pem", "api-version": "2026-09-01",
			"admin": "true", "kubeconfig": "kube/config", "context": "shop-admin", "state-namespace": "operations",
			"batch-size": "25%", "move-max-count": "12", "max-in-flight": "20", "move-timeout": "1h30m0s", "soak": "5m0s", "lease-duration": "45s",
			"singletons": "evict", "jobs": "evict", "wait-for": "[app in (export, import) tier=batch]", "verify-cmd": "curl --fail https://shop.example/health",
			"output": "table", "progress": "plain", "verbose": "true", "debug": "true",
		}
		a, flags, err := parse(t, "rotate")
		same(t, nil, err)
		got := map[string]string{}
		for name := range a.sources {
			got[name] = flags.Lookup(name).Value.String()
		}
		same(t, want, got)
	}
}

func TestAMistakeInTheConfigFileIsNamed(t *testing.T) {
	for config, want := range map[string]string{
		"resource_group: a":                          `did you mean "resource-group"?`,
		"yes: true":                                  `"yes" is not a setting`,
		"allow: [quota]":                             `"allow" is not a setting`,
		"node-vm-size: Standard_D2s":                 `"node-vm-size" is not a setting`,
		"pool: apps":                                 `"pool" is not a setting`,
		"soak: 30":                                   "such as 90s or 30m",
		"admin: maybe":                               "true or false",
		"cluster-name: [a, b]":                       "one value, not a list",
		"cluster-name: {a: b}":                       "line 1, column 15: cluster-name must be text",
		"soak: 1s\nsoak: 2s":                         "given twice: see line 1",
		"soak: 1s\nSOAK: 2s":                         "given twice",
		"soak: 1s\n---\njobs: evict":                 "a second document",
		strings.Repeat("a: 1\n", 3000):               "and 2970 more mistakes",
		"soak:\n" + strings.Repeat("  a: 1\n", 3000): "soak must be text",
		strings.Repeat("a: 1\n", 200000):             "more than 50000 keys and values",
		"soak: &a [*a]":                              "more than 32 levels",
		"cluster-name=shop":                          "NAME: VALUE",
		strings.Repeat("#\n", 600000):                "limit of 1 MiB",
	} {
		isolate(t, config)
		_, _, err := parse(t, "rotate")
		says(t, err, want)
	}
	_, _, err := parse(t, "rotate", "--config", "absent.yaml")
	says(t, err, "absent.yaml")
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	isolate(t, "soak: 1s\nmove-timeout: 1s\nmax-in-flight: 1\nwait-for: [file]\njobs:\n")
	t.Setenv("AKSROTATE_SOAK", "2s")
	t.Setenv("AKSROTATE_MOVE_TIMEOUT", "2s")
	t.Setenv("AKSROTATE_WAIT_FOR", "app in (a, b)")
	var o runOptions
	choices, err := parseInto(t, &o, "--soak 3s --allow quota").choices(&o)
	same(t, nil, err)
	// What nobody gives stays as the run had it.
	same(t, settings.Settings{
		Soak: 3 * time.Second, MoveTimeout: 2 * time.Second, MaxInFlight: 1, WaitFor: []string{"app in (a, b)"},
		Jobs: "evict", Singletons: "evict", Allow: []string{"locked", "quota"},
	}, choices.Over(settings.Settings{Jobs: "evict", Singletons: "evict", Allow: []string{"locked"}}))
}

func TestTheStrongerOfAClusterIDAndAPartWins(t *testing.T) {
	const subscription = "11111111-1111-1111-1111-111111111111"
	const id = "/subscriptions/" + subscription + "/resourceGroups/rg/providers/Microsoft.ContainerService/managedClusters/prod"
	var o runOptions
	for _, c := range []struct{ config, flags, want string }{
		{"cluster-id: " + id, "", "prod"},
		{"cluster-id: " + id, "--cluster-name test", "test"},
		{"cluster-name: test", "--cluster-id " + id, "prod"},
	} {
		isolate(t, c.config)
		named, err := parseInto(t, &o, c.flags).givenTarget(&o.cluster.azure)
		same(t, nil, err)
		same(t, cluster.ID{Subscription: subscription, ResourceGroup: "rg", Name: c.want}, named)
	}
	_, err := parseInto(t, &o, "--cluster-name test --cluster-id "+id).givenTarget(&o.cluster.azure)
	says(t, err, "disagree")
}
