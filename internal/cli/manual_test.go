package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/pool"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

// generated holds the part of a page below its marker against the code.
func generated(t *testing.T, page, want string) {
	t.Helper()
	const marker = "<!-- The rest is written by make generate. -->\n"
	path := "../../docs/" + page
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, got, _ := strings.Cut(string(text), marker)
	if *update {
		if err := os.WriteFile(path, []byte(written+marker+want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if got != want {
		t.Errorf("docs/%s is stale: run make generate", page)
	}
}

func code(words ...string) string {
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Trim(word, "-") == "" })
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func flagCells(f *pflag.Flag) string {
	name, help := describeFlag(f)
	setting := ""
	if isSetting(f) {
		setting = "yes"
	}
	return fmt.Sprintf("| %s | %s | %s |", code(strings.TrimSpace(name)), help, setting)
}

func TestGeneratedCommandsPage(t *testing.T) {
	const header = "\n| Flag | Meaning | Setting |"
	var page strings.Builder
	root := new(app).newRoot()
	// Flags that commands share are listed once, with the commands that have them.
	rows, users := map[string][]string{}, map[string][]string{}
	for _, command := range root.Commands() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n```sh\n%s\n```\n", command.Name(), describe(command), strings.ReplaceAll(command.Example[2:], "\n  ", "\n"))
		own := header + "\n|---|---|---|\n"
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			switch group, cells := groupOf(f), flagCells(f); group {
			case groupPool:
			case groupRequest:
				page.WriteString(own + cells + "\n")
				own = ""
			default:
				if f.Hidden {
					return
				}
				if users[cells] == nil {
					rows[group] = append(rows[group], cells)
				}
				users[cells] = append(users[cells], command.Name())
			}
		})
	}
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { rows[groupOutput] = append(rows[groupOutput], flagCells(f)) })
	for _, group := range []string{groupRun, groupTarget, groupConnection, groupOutput} {
		fmt.Fprintf(&page, "\n## %s flags\n%s Commands |\n|---|---|---|---|\n", group, header)
		for _, cells := range rows[group] {
			fmt.Fprintf(&page, "%s %s |\n", cells, among(users[cells], root.Commands()))
		}
	}
	generated(t, "commands.md", page.String())
}

func describe(command *cobra.Command) string {
	if command.Long == "" {
		return command.Short + "."
	}
	return strings.ReplaceAll(command.Long, "\n", " ")
}

// among names some commands in the fewest words. Nil stands for all.
func among(some []string, commands []*cobra.Command) string {
	var others []string
	for _, command := range commands {
		if !slices.Contains(some, command.Name()) {
			others = append(others, command.Name())
		}
	}
	switch {
	case some == nil:
		return "all"
	case len(others) < len(some):
		return "all but " + strings.Join(others, ", ")
	default:
		return strings.Join(some, ", ")
	}
}

func TestGeneratedPropertiesPage(t *testing.T) {
	var page, members strings.Builder
	for _, section := range []struct {
		effect  pool.Effect
		heading string
	}{{pool.InPlace, "Changed in place"}, {pool.Roll, "Rolled by AKS, or replaced"}, {pool.Replace, "Replaced"}} {
		fmt.Fprintf(&page, "\n## %s\n\n| ARM path | Flag | Terraform | Meaning |\n|---|---|---|---|\n", section.heading)
		for _, p := range pool.Properties() {
			if p.Effect != section.effect {
				continue
			}
			fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", code(p.Path), code("-"+p.Short, "--"+p.Flag, "-"+p.OffShort, "--"+p.OffFlag), code(p.Terraform...), meaning(p))
			for _, member := range p.Members {
				fmt.Fprintf(&members, "| %s | %s |\n", code(p.Path+"."+member.Path), code(member.Names...))
			}
		}
	}
	generated(t, "properties.md", page.String()+"\n## Inside Terraform's blocks\n\n| ARM path | Terraform |\n|---|---|\n"+members.String())
}

func meaning(p pool.Property) string {
	text := p.Help
	if values := p.Values(); len(values) > 0 {
		text += ": " + strings.Join(values, ", ")
	}
	if p.Why != "" {
		text += " (" + p.Why + ")"
	}
	if p.Irremovable {
		text += " (removing it needs a new pool)"
	}
	return text
}
