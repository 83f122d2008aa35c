// Command planbench times aksrotate plan beside kubectl get, on a large cluster
// and on a tenth of it, and prints the results and the targets as Markdown.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

// The targets for the large cluster.
const (
	mostOfKubectl = 0.5
	mostMegabytes = 400
	scale         = 10
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "planbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := pflag.NewFlagSet("planbench", pflag.ContinueOnError)
	binary := flags.String("binary", "bin/aksrotate", "the program to time")
	nodes := flags.Int("nodes", 1000, "nodes of the large cluster, with 30 pods on each")
	runs := flags.Int("runs", 3, "timed runs of each command, of which the median counts")
	sizes := flags.Bool("sizes", false, "time aksrotate sizes beside plan instead, on 100 nodes and 1,000 sizes")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *nodes < replicas*scale || *runs < 1 {
		return fmt.Errorf("use --nodes %d or more, and --runs 1 or more", replicas*scale)
	}
	if *sizes {
		text, err := compareSizes(ctx, *binary, *runs, stderr)
		if err == nil {
			_, err = io.WriteString(stdout, text)
		}
		return err
	}
	small, err := compare(ctx, *binary, *nodes/scale, *runs, stderr)
	if err != nil {
		return err
	}
	large, err := compare(ctx, *binary, *nodes, *runs, stderr)
	if err != nil {
		return err
	}
	_, err = io.WriteString(stdout, report(small, large))
	return err
}

func report(small, large comparison) string {
	var text strings.Builder
	text.WriteString("| Nodes | Pods | Command | Time | CPU time | Peak memory |\n|---|---|---|---|---|---|\n")
	for _, c := range []comparison{small, large} {
		row := func(command string, u usage) {
			fmt.Fprintf(&text, "| %d | %d | `%s` | %.2f s | %.2f s | %.0f MB |\n",
				c.nodes, c.nodes*podsPerNode, command, u.elapsed.Seconds(), u.cpu.Seconds(), u.megabytes)
		}
		row("aksrotate plan", c.plan)
		row("kubectl get", c.kubectl)
	}
	text.WriteString("\n| Measure | Target | Result | Met |\n|---|---|---|---|\n")
	target := func(measure, unit string, most, result float64) {
		fmt.Fprintf(&text, "| %s | at most %g%s | %.3g%[3]s | %[5]s |\n", measure, most, unit, result, map[bool]string{true: "yes", false: "no"}[result <= most])
	}
	target("Time against kubectl's", "×", mostOfKubectl, large.plan.elapsed.Seconds()/large.kubectl.elapsed.Seconds())
	target("Peak memory", " MB", mostMegabytes, large.plan.megabytes)
	target("Time against a tenth of the cluster", "×", scale, large.plan.elapsed.Seconds()/small.plan.elapsed.Seconds())
	target("CPU time against a tenth of the cluster", "×", scale, large.plan.cpu.Seconds()/small.plan.cpu.Seconds())
	target("Memory against a tenth of the cluster", "×", scale, large.plan.megabytes/small.plan.megabytes)
	return text.String()
}
