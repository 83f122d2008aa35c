package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

// addPoolFlags derives a flag from each row of the property table.
func addPoolFlags(command *cobra.Command) {
	addFlags(command.Flags(), groupPool, func(flags *pflag.FlagSet) {
		for _, property := range propertiesWithFlags() {
			addPropertyFlag(flags, property)
		}
		flags.BoolP("update-cluster-autoscaler", "u", false, "accepted as in az; --min-count and --max-count are enough")
		flags.String("aks-custom-headers", "", "`HEADERS` for each request that creates a pool, as NAME=VALUE,NAME=VALUE")
		flags.StringArray("set", nil, "set any other property, as `PATH=VALUE` with its ARM path")
		flags.StringArray("unset", nil, "remove the property at an ARM `PATH`")
	})
	for _, property := range propertiesWithFlags() {
		if values := property.Values(); len(values) > 0 {
			completeWith(command, property.Flag, values)
		}
	}
}

func propertiesWithFlags() []pool.Property {
	return slices.DeleteFunc(pool.Properties(), func(p pool.Property) bool { return p.Flag == "" })
}

func addPropertyFlag(flags *pflag.FlagSet, property pool.Property) {
	if property.Syntax == pool.Switch {
		flags.BoolP(property.Flag, property.Short, false, "use "+property.Help)
		if property.OffFlag != "" {
			flags.BoolP(property.OffFlag, property.OffShort, false, "do not use "+property.Help)
		}
		return
	}
	help, placeholder := property.Help, "VALUE"
	if values := property.Values(); len(values) > 0 {
		help += ": " + strings.Join(values, ", ")
	}
	if property.Syntax.TakesWords() {
		placeholder = listPlaceholder
	} else if property.Syntax.TakesFile() {
		placeholder = "FILE"
	}
	flags.VarP(&rawValues{placeholder: placeholder, lastWins: property.Syntax == pool.Scalar}, property.Flag, property.Short, help)
}

const listPlaceholder = "LIST"

// rawValues collects what a flag was given, and leaves the reading to the property table.
type rawValues struct {
	placeholder string
	lastWins    bool
	given       []string
}

func (w *rawValues) String() string { return strings.Join(w.given, " ") }
func (w *rawValues) Type() string   { return w.placeholder }

func (w *rawValues) Set(word string) error {
	// Taken as typed, this would become a tag named after the file.
	if strings.HasPrefix(word, "@") && !strings.Contains(word, "=") {
		return errors.New("az's @FILE is not read here: give the value itself, or the file's name without the @")
	}
	if w.lastWins {
		w.given = nil
	}
	w.given = append(w.given, word)
	return nil
}

func changedPoolFlags(flags *pflag.FlagSet) []string {
	var names []string
	flags.Visit(func(flag *pflag.Flag) {
		if groupOf(flag) == groupPool {
			names = append(names, flag.Name)
		}
	})
	return names
}

// poolEdits reads the pool flags. Two that give one property different values are a mistake.
func (a *app) poolEdits(flags *pflag.FlagSet) ([]pool.Edit, error) {
	var edits []pool.Edit
	var givenBy []string
	for _, name := range changedPoolFlags(flags) {
		more, err := a.flagEdits(flags, name)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		for _, edit := range more {
			if earlier := slices.IndexFunc(edits, edit.Contradicts); earlier >= 0 {
				return nil, fmt.Errorf("--%s and --%s disagree about %s: leave one out", givenBy[earlier], name, edit.Path)
			}
			edits, givenBy = append(edits, edit), append(givenBy, name)
		}
	}
	return edits, nil
}

func (a *app) flagEdits(flags *pflag.FlagSet, name string) ([]pool.Edit, error) {
	if name == "set" || name == "unset" {
		read := map[string]func(string, bool) ([]pool.Edit, error){"set": poolspec.SetEdits, "unset": poolspec.UnsetEdits}[name]
		given, _ := flags.GetStringArray(name)
		return collect(given, func(word string) ([]pool.Edit, error) {
			return read(word, flags.Lookup("api-version").Value.String() != "")
		})
	}
	index := slices.IndexFunc(propertiesWithFlags(), func(p pool.Property) bool { return p.Flag == name || p.OffFlag == name })
	if index < 0 {
		return nil, nil
	}
	property := propertiesWithFlags()[index]
	value, hasWords := flags.Lookup(name).Value.(*rawValues)
	switch {
	case !hasWords:
		on, _ := flags.GetBool(name)
		return poolspec.FlagEdits(property, []string{strconv.FormatBool(on == (name == property.Flag))})
	case property.Syntax.TakesWords():
		return poolspec.FlagEdits(property, value.given)
	default:
		return collect(value.given, func(word string) ([]pool.Edit, error) { return a.wordEdits(property, word) })
	}
}

func (a *app) wordEdits(property pool.Property, word string) ([]pool.Edit, error) {
	if !property.Syntax.TakesFile() {
		if isBlank(word) {
			return nil, fmt.Errorf("the value is empty: to remove the property, use --unset %s", property.Path)
		}
		return poolspec.FlagEdits(property, []string{word})
	}
	text, err := a.readText(word, smallFileLimit)
	if err != nil {
		return nil, err
	}
	edits, err := poolspec.FlagEdits(property, []string{string(text)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", word, err)
	}
	return edits, nil
}

func collect(given []string, read func(string) ([]pool.Edit, error)) ([]pool.Edit, error) {
	var edits []pool.Edit
	for _, word := range given {
		more, err := read(word)
		if err != nil {
			return nil, err
		}
		edits = append(edits, more...)
	}
	return edits, nil
}
