package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Annotations on flags.
const (
	// groupKey is the heading under which help lists a flag.
	groupKey = "aksrotate_group"
	// settingKey marks a flag that the environment and the config file may also give.
	settingKey = "aksrotate_setting"
)

// The groups, in the order of the help.
const (
	groupRequest    = "Request"
	groupPool       = "Pool changes, as in az aks nodepool add and update"
	groupRun        = "Run"
	groupTarget     = "Target"
	groupConnection = "Connection"
	groupOutput     = "Output"
)

// addFlags puts the flags that define adds under a heading.
func addFlags(to *pflag.FlagSet, group string, define func(*pflag.FlagSet)) {
	added := pflag.NewFlagSet(group, pflag.ContinueOnError)
	added.SortFlags, to.SortFlags = false, false
	define(added)
	added.VisitAll(func(flag *pflag.Flag) {
		_ = added.SetAnnotation(flag.Name, groupKey, []string{group})
		to.AddFlag(flag)
	})
}

// addSettings is addFlags for flags that may also come from the environment or the config file.
func addSettings(to *pflag.FlagSet, group string, define func(*pflag.FlagSet)) {
	addFlags(to, group, func(flags *pflag.FlagSet) {
		define(flags)
		flags.VisitAll(func(flag *pflag.Flag) { markAsSetting(flags, flag.Name) })
	})
}

func markAsSetting(flags *pflag.FlagSet, name string) {
	_ = flags.SetAnnotation(name, settingKey, []string{"true"})
}

// isSetting reports whether the environment and the config file may also give a flag.
func isSetting(flag *pflag.Flag) bool { return flag.Annotations[settingKey] != nil }

func completeWith(command *cobra.Command, flag string, values []string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// poolName takes a name in any letter case, as ARM does. Pools have only lower-case names.
func poolName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
