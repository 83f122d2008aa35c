package cli

import (
	"fmt"
	"io"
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
		hint := ""
		if strings.EqualFold(stray[0], "true") || strings.EqualFold(stray[0], "false") {
			hint = " (a switch takes its value after =, as in --yes=false)"
		}
		err = fmt.Errorf("%q belongs to no flag%s; see %s --help", stray[0], hint, command.CommandPath())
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

// repeatedFlags warns of each flag that takes one value and was given several. As in az, the last wins.
func repeatedFlags(flags *pflag.FlagSet, args []string) []error {
	again := pflag.NewFlagSet("", pflag.ContinueOnError)
	again.SetNormalizeFunc(normalizeFlag)
	again.SetOutput(io.Discard)
	again.AddFlagSet(flags)
	var warnings []error
	earlier := map[*pflag.Flag]string{}
	// These arguments have been parsed once, so there is no error.
	_ = again.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if dropped, given := earlier[flag]; given && dropped != value && takesOneValue(flag) {
			warnings = append(warnings, droppedValue(flag.Name, dropped))
		}
		earlier[flag] = value
		return nil
	})
	return warnings
}

func takesOneValue(flag *pflag.Flag) bool {
	if values, isRaw := flag.Value.(*rawValues); isRaw {
		return values.lastWins
	}
	_, isList := flag.Value.(pflag.SliceValue)
	return !isList
}

func droppedValue(flag, value string) error {
	switch flag {
	case "pool":
		return fmt.Errorf("--pool is given again, so %q is ignored: plan and rotate take several with --pools", value)
	case "verify-cmd", "aks-custom-headers": // These may hold a secret.
		return fmt.Errorf("--%s is given again, so its earlier value is ignored", flag)
	default:
		return fmt.Errorf("--%s is given again, so %q is ignored", flag, value)
	}
}
