package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// normalizeFlag maps a flag's aliases, az's among them, to its name.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "name" || name == "nodepool-name" {
		return "pool"
	}
	for _, property := range pool.Properties() {
		if property.Alias != "" && name == property.Alias {
			return pflag.NormalizedName(property.Flag)
		}
	}
	return pflag.NormalizedName(name)
}

func flagHint(command *cobra.Command, err error) string {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown {
		return ""
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if command.Flags().Lookup("vm-size") != nil {
		names = append(names, "vm-size")
	}
	if near := pool.Nearest(unknown.GetSpecifiedName(), names); near != "" {
		return fmt.Sprintf(" (did you mean --%s?)", near)
	}
	return ""
}

// expandLists turns az's "--zones 1 2 3" into a repeated flag. No command takes
// other arguments, so every bare word after such a flag belongs to it.
func expandLists(args []string) []string {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		return args
	}
	lists := map[string]string{}
	for _, name := range []string{"--allow", "--fail-on", "--pools", "--nodes", "--set", "--unset"} {
		lists[name] = name
	}
	for _, property := range pool.Properties() {
		if property.Syntax.TakesWords() {
			lists["--"+property.Flag] = "--" + property.Flag
			lists["-"+property.Short] = "--" + property.Flag
		}
	}
	delete(lists, "-")
	var expanded []string
	for len(args) > 0 {
		name, value, hasValue := strings.Cut(args[0], "=")
		flag, isList := lists[name]
		if !isList {
			expanded, args = append(expanded, args[0]), args[1:]
			continue
		}
		words := args[1:]
		if end := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") }); end >= 0 {
			words = words[:end]
		}
		args = args[1+len(words):]
		switch {
		case hasValue:
			expanded = append(expanded, flag+"="+value)
		case len(words) == 0:
			// An unset shell variable must not clear a set, so an empty one has to be written "".
			return append(append(expanded, args...), flag)
		}
		for _, word := range words {
			expanded = append(expanded, flag+"="+word)
		}
	}
	return expanded
}

var looksLikeFlag = regexp.MustCompile(`^--?[A-Za-z]`)

// checkArguments refuses words that belong to no flag, and flags that were taken for a value.
// With an unset shell variable, "--verify-cmd $CHECK --dry-run" would otherwise be a real run.
func checkArguments(command *cobra.Command, stray []string) (err error) {
	if len(stray) > 0 {
		err = fmt.Errorf("%q belongs to no flag; see %s --help", stray[0], command.CommandPath())
	}
	command.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		if i := slices.IndexFunc(values, looksLikeFlag.MatchString); i >= 0 {
			err = fmt.Errorf("--%s needs a value, and %q is a flag", flag.Name, values[i])
		}
	})
	return err
}
