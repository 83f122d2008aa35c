package terraform

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/words"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// poolOf returns a pool of two nodes with further members of its properties.
func poolOf(t *testing.T, name, mode, members string) *pool.Pool {
	t.Helper()
	p, err := pool.Parse([]byte(object(`"name":"`+name+`","mode":"`+mode+`","count":2,"vmSize":"Standard_D4s_v3","type":"VirtualMachineScaleSets"`, members)))
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

func TestHandoversMatchGolden(t *testing.T) {
	const larger = `"vmSize":"Standard_D8s_v3"`
	system, work := poolOf(t, "default", pool.System, ""), poolOf(t, "work", pool.User, "")
	second := poolOf(t, "second", pool.System, larger)
	tuned := poolOf(t, "work", pool.User, `"nodeLabels":{"a":"b"},"kubeletConfig":{"podMaxPids":99},"securityProfile":{"enableVTPM":true},
		"linuxOSConfig":{"sysctls":{"netIpv4IpLocalPortRange":"2000 60000"}},"networkProfile":{"allowedHostPorts":[{"portStart":80,"portEnd":80,"protocol":"TCP"}]}`)
	planned := func(address string, isDefault bool, edits ...pool.Edit) pool.Request {
		return pool.Request{Edits: edits, TempName: "tmp", Terraform: pool.Resource{Address: address, DefaultPool: isDefault, ClusterID: "/as/in/state"}}
	}
	resized, next := poolOf(t, "work", pool.User, larger), poolOf(t, "next", pool.User, "")
	resize := pool.Edit{Path: pool.VMSize, Value: "Standard_D8s_v3"}
	cases := []struct {
		name     string
		others   []pool.Pool
		outcomes []Outcome
	}{
		{name: "recreated as it was", outcomes: []Outcome{{Before: work, After: work}}},
		{name: "System pool resized", outcomes: []Outcome{{Before: system, After: poolOf(t, "default", pool.System, larger+`,"enableFIPS":false,"tags":{"aksrotate-run":"x"}`)}}},
		{name: "System pool tainted", outcomes: []Outcome{{Before: system, After: poolOf(t, "default", pool.System, `"nodeTaints":["CriticalAddonsOnly=true:NoSchedule"]`)}}},
		{name: "autoscaler on", outcomes: []Outcome{{Before: work, After: poolOf(t, "work", pool.User, `"enableAutoScaling":true,"minCount":0,"maxCount":4`)}}},
		{name: "blocks added", outcomes: []Outcome{{Before: work, After: tuned}}},
		{name: "blocks removed", outcomes: []Outcome{{Before: tuned, After: work}}},
		{name: "map whose text reads alike", outcomes: []Outcome{{Before: poolOf(t, "work", pool.User, `"tags":{"a":"1 b:2"}`), After: poolOf(t, "work", pool.User, `"tags":{"a":"1","b":"2"}`)}}},
		{name: "added", outcomes: []Outcome{{After: work}}},
		{name: "retired", outcomes: []Outcome{{Before: work}}},
		{name: "renamed", outcomes: []Outcome{{Before: work, After: poolOf(t, "next", pool.User, larger)}}},
		{name: "only System pool renamed", outcomes: []Outcome{{Before: system, After: poolOf(t, "next", pool.System, "")}}},
		{name: "promoted, and the old pool demoted and retired", outcomes: []Outcome{
			{Before: poolOf(t, "second", pool.User, larger), After: second},
			{Before: system, After: poolOf(t, "default", pool.User, "")}, {Before: poolOf(t, "default", pool.User, "")},
		}},
		{name: "demoted", others: []pool.Pool{*second}, outcomes: []Outcome{{Before: system, After: poolOf(t, "default", pool.User, "")}}},
		{name: "migrated", outcomes: []Outcome{{Before: poolOf(t, "default", pool.User, `"type":"AvailabilitySet"`), After: poolOf(t, "default", pool.User, `"type":"VirtualMachines"`)}}},
		{name: "from a plan, as asked", outcomes: []Outcome{{Before: work, After: poolOf(t, "work", pool.User, larger), Asked: planned("p.a", false, pool.Edit{Path: pool.VMSize, Value: "Standard_D8s_v3"})}}},
		{name: "from a plan, spelt as Azure does", outcomes: []Outcome{{Before: work, After: poolOf(t, "work", pool.User, larger), Asked: planned("p.a", false, pool.Edit{Path: pool.VMSize, Value: "standard_d8s_v3"})}}},
		{name: "from a plan, renamed", outcomes: []Outcome{{Before: work, After: poolOf(t, "next", pool.User, ""), Asked: planned(`p.a["it's"]`, false)}}},
		{name: "from a plan, default pool renamed beside a System pool", others: []pool.Pool{*second}, outcomes: []Outcome{{Before: system, After: poolOf(t, "next", pool.System, ""), Asked: planned("c.a", true)}}},
		{name: "from an azapi plan, as asked", outcomes: []Outcome{{Before: work, After: resized, Asked: planned("azapi_resource.a", false, resize)}}},
		{name: "from an azapi plan, spelt as Azure does", outcomes: []Outcome{{Before: work, After: resized, Asked: planned("module.m.azapi_resource.a[0]", false, pool.Edit{Path: pool.VMSize, Value: "standard_d8s_v3"})}}},
		{name: "from an azapi plan, renamed", outcomes: []Outcome{{Before: work, After: next, Asked: planned("azapi_resource.a", false)}}},
		{name: "rollback of a plan", outcomes: []Outcome{{Before: resized, After: work, Rollback: true, Asked: planned("p.a", false, resize)}}},
		{name: "rollback of a plan's finished rename", outcomes: []Outcome{{Before: next, After: work, Rollback: true, Asked: planned("p.a", false)}}},
		{name: "rollback of a plan's unfinished rename", outcomes: []Outcome{{Before: next, After: work, Rollback: true, ConfigOnly: true, Asked: planned("p.a", false)}}},
		{name: "rollback of a plan's unfinished add", outcomes: []Outcome{{Before: next, Rollback: true, ConfigOnly: true, Asked: planned("p.a", false)}}},
		{name: "rollback of an azapi plan", outcomes: []Outcome{{Before: next, After: tuned, Rollback: true, Asked: planned("azapi_resource.a", false)}}},
		{name: "rollback of an azapi update", outcomes: []Outcome{{Before: resized, After: work, Rollback: true, Asked: planned("azapi_update_resource.a", false, resize)}}},
		{name: "rollback of a pool in an azapi cluster", outcomes: []Outcome{{Before: resized, After: work, Rollback: true, Asked: planned("azapi_resource.c", true, resize)}}},
	}
	var got strings.Builder
	for _, c := range cases {
		got.WriteString("== " + c.name + "\n")
		for _, handover := range Handovers(shop, append(c.others, *system, *work), c.outcomes) {
			got.WriteString(strings.ReplaceAll(strings.Join(handover.Lines(), "\n"), shop.String(), "CLUSTER") + "\n")
		}
	}
	const golden = "testdata/handovers.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(golden); err != nil || got.String() != string(want) {
		t.Errorf("differs from %s (%v); if that is intended, run with -update:\n%s", golden, err, &got)
	}
}

func TestHCLStringIsNeverATemplate(t *testing.T) {
	for literal, want := range map[string]string{
		`${file("x")}`: `"$${file(\"x\")}"`,
		`%{ if }`:      `"%%{ if }"`,
		`10% $5 \ é`:   `"10% $5 \\ é"`,
		"a\n\x1b[0m":   `"a\U0000000a\U0000001b[0m"`,
	} {
		if got := hclString(literal); got != want {
			t.Errorf("hclString(%q) = %s, want %s", literal, got, want)
		}
	}
}

func TestShellWordIsOneWord(t *testing.T) {
	for _, word := range []string{"", "plain/id", `this["a b"]`, "it's", "$HOME `echo x` * ; \\", "group(1)"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+words.ForShell(word)).Output()
		if err != nil || string(got) != "<"+word+">" {
			t.Errorf("%q came out as %s, %v", word, got, err)
		}
	}
}
