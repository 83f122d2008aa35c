package render

import (
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/sizing"
)

func TestGoldenSizes(t *testing.T) {
	choice := func(name string, vCPUs, nodes int, cost float64, quota sizing.Quota) sizing.Choice {
		size := cluster.Size{Name: name, VCPUs: vCPUs, MemoryGB: 4 * float64(vCPUs), Architecture: "amd64"}
		return sizing.Choice{Size: size, Nodes: nodes, MonthlyCost: cost, Quota: quota, Flags: []string{"--vm-size", name}}
	}
	today := choice("Standard_D4s_v5", 4, 2, 280, sizing.Quota{Left: 88})
	ranking := sizing.Ranking{Today: today, Notes: []string{"Each size keeps the pool's zones: 1, 2."}, Choices: []sizing.Choice{
		today,
		choice("Standard_D8s_v5", 8, 2, 560, sizing.Quota{Left: 88}),
		choice("Standard_D4s_v6", 4, 2, 0, sizing.Quota{Verdict: sizing.Unknown}),
		choice("Standard_D4as_v5", 4, 2, 250, sizing.Quota{Verdict: sizing.Short, Left: 2}),
	}}
	var transcript strings.Builder
	for _, format := range []Format{Text, Markdown, Table} {
		document := NewDocument("sizes", Done)
		document.AddRanking(ranking, "apps", []string{"--resource-group", "shop(prod)"})
		p := newPiped(t, Options{Format: format})
		p.Result(document)
		transcript.WriteString("=== as " + string(format) + "\n" + p.stdout.String())
	}
	golden(t, "sizes", transcript.String())
}
