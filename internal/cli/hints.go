package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/pool"
)

// insteadOfAzFlag says what to type for the flags of az aks nodepool add, update and upgrade that aksrotate does not have.
var insteadOfAzFlag = map[string]string{
	"no-wait":       "aksrotate drains the nodes itself, so it has to keep running: leave the flag out, and to run in the background add --yes and end the command with &",
	"if-match":      "every update is sent with the ETag that was read: leave the flag out, and use --plan FILE to run only what was reviewed",
	"if-none-match": "a create never overwrites a pool: leave the flag out, and use -f FILE to add a pool",
	"vm-sizes":      `use --vm-size for one size, or --set 'virtualMachinesProfile.scale.manual=[{"size":"A","count":1},{"size":"B","count":1}]'`,

	"acquire-policy-token": noPolicyToken,
	"change-reference":     noPolicyToken,
	"ids":                  "use --cluster-id ID and --pool NAME",

	"enable-managed-dranet":        "use --set networkProfile.dranet.mode=Managed",
	"enable-managed-gpu":           "use --set gpuProfile.nvidia.managementMode=Managed",
	"gpu-mig-profiles":             `use --set 'gpuProfile.nvidia.migProfiles=["MIG1g","MIG2g"]'`,
	"secondary-network-interfaces": setSecondaryNICs,
	"secondary-nics":               setSecondaryNICs,
}

const (
	noPolicyToken    = "aksrotate cannot get an Azure Policy token: leave the flag out, or make this change with az"
	setSecondaryNICs = `use --set 'networkProfile.secondaryNetworkInterfaces=[{"type":"Standard"}]'`
)

// explainFlagError adds what to type to an error from parsing the flags.
func explainFlagError(command *cobra.Command, err error) error {
	hint := ""
	if unknown, found := errors.AsType[*pflag.NotExistError](err); found {
		hint = unknownFlagHint(command, unknown.GetSpecifiedName(), unknown.GetSpecifiedShortnames() != "")
	}
	if bare, found := errors.AsType[*pflag.ValueRequiredError](err); found {
		if values, isRaw := bare.GetFlag().Value.(*rawValues); isRaw && values.placeholder == listPlaceholder {
			hint = fmt.Sprintf(`write --%s "" for an empty list`, bare.GetFlag().Name)
		}
	}
	if hint != "" {
		hint = " (" + hint + ")"
	}
	return fmt.Errorf("%w%s; see %s --help", err, hint, command.CommandPath())
}

func unknownFlagHint(command *cobra.Command, name string, short bool) string {
	has := func(command *cobra.Command) bool {
		if short {
			return len(name) == 1 && command.Flags().ShorthandLookup(name) != nil
		}
		return command.Flags().Lookup(name) != nil
	}
	var others []string
	for _, other := range command.Root().Commands() {
		if has(other) {
			others = append(others, other.Name())
		}
	}
	switch {
	case insteadOfAzFlag[name] != "":
		return insteadOfAzFlag[name]
	// For az aks show and its like, these name the cluster.
	case (name == "n" || name == "name") && command.Flags().Lookup("cluster-name") != nil:
		return "name the cluster with --cluster-name"
	case len(others) > 0:
		return "leave it out: it is for " + strings.Join(others, ", ")
	case short:
		return ""
	default:
		return misspeltFlagHint(command, name)
	}
}

// misspeltFlagHint also knows the start of a name, which az takes for the whole.
func misspeltFlagHint(command *cobra.Command, name string) string {
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if command.Flags().Lookup("vm-size") != nil {
		names = append(names, "vm-size")
	}
	if near := pool.Nearest(name, names); near != "" {
		return "did you mean --" + near + "?"
	}
	names = slices.DeleteFunc(names, func(whole string) bool { return !strings.HasPrefix(whole, name) })
	if len(names) == 0 || len(names) > 3 {
		return ""
	}
	return "did you mean --" + strings.Join(names, " or --") + "?"
}
