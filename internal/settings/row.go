package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Flag is how a setting appears on the command line.
type Flag struct {
	// Name is also the key in the config file.
	Name string
	// Help has the placeholder for the value in back quotes.
	Help string
	// Values, if there are any, are all that the setting takes, in any letter case.
	Values []string
	// FlagOnly keeps the environment and the config file from giving the setting.
	FlagOnly bool
}

// row defines a setting of type T.
type row[T any] struct {
	Flag
	field func(*Settings) *T
	// bind defines the flag, as pflag's IntVar and its siblings do.
	bind      func(flags *pflag.FlagSet, to *T, name string, value T, help string)
	byDefault T
	// ifNotStored is the value for a journal or saved plan that lacks the setting, because an earlier
	// release wrote it or the setting is never stored. It should keep what that release did.
	ifNotStored T
	// clean checks a value and returns it in its standard form. Its error follows the flag's name.
	clean func(T) (T, error)
	// merge applies a value that the user gave. Without it, the value replaces the field.
	merge func(*Settings, T)
	// forwardOnly settings can hold a run up. A rollback is the way out, so it takes them only from its own flags.
	forwardOnly bool
	// secret values are never printed.
	secret bool
}

// setting is a row of any type.
type setting interface {
	flag() Flag
	addFlag(*pflag.FlagSet, *Settings)
	setDefault(*Settings)
	setNotStored(*Settings)
	check(*Settings) error
	apply(to, given *Settings)
	isForwardOnly() bool
	describeChange(before, after *Settings) string
}

func (r row[T]) flag() Flag               { return r.Flag }
func (r row[T]) setDefault(s *Settings)   { *r.field(s) = r.byDefault }
func (r row[T]) setNotStored(s *Settings) { *r.field(s) = r.ifNotStored }
func (r row[T]) isForwardOnly() bool      { return r.forwardOnly }

func (r row[T]) addFlag(flags *pflag.FlagSet, s *Settings) {
	help := r.Help
	if len(r.Values) > 0 {
		help += ": " + strings.Join(r.Values, ", ")
	}
	r.bind(flags, r.field(s), r.Name, r.byDefault, help)
}

// check also puts the value into its standard form.
func (r row[T]) check(s *Settings) (err error) {
	value := r.field(s)
	if word, isText := any(value).(*string); isText && len(r.Values) > 0 {
		*word, err = oneOf(r.Values, *word)
	} else if r.clean != nil {
		*value, err = r.clean(*value)
	}
	if err != nil {
		return fmt.Errorf("--%s %w", r.Name, err)
	}
	return nil
}

func (r row[T]) apply(to, given *Settings) {
	if r.merge != nil {
		r.merge(to, *r.field(given))
		return
	}
	*r.field(to) = *r.field(given)
}

func (r row[T]) describeChange(before, after *Settings) string {
	if r.secret {
		return "--" + r.Name
	}
	return fmt.Sprintf("--%s from %v to %v", r.Name, *r.field(before), *r.field(after))
}

func listVar[T ~[]string](flags *pflag.FlagSet, to *T, name string, value T, help string) {
	*to = value
	flags.Var(list[T]{to}, name, help)
}

// list is a flag that may be repeated. Unlike pflag's own, it can fill a named type.
type list[T ~[]string] struct{ values *T }

func (l list[T]) Set(value string) error        { return l.Append(value) }
func (l list[T]) Append(value string) error     { *l.values = append(*l.values, value); return nil }
func (l list[T]) Replace(values []string) error { *l.values = values; return nil }
func (l list[T]) GetSlice() []string            { return *l.values }
func (l list[T]) String() string                { return fmt.Sprint(*l.values) }
func (l list[T]) Type() string                  { return "stringArray" }

func oneOf(values []string, word string) (string, error) {
	if lower := strings.ToLower(word); slices.Contains(values, lower) {
		return lower, nil
	}
	last := len(values) - 1
	return word, fmt.Errorf("cannot be %q: use %s or %s", word, strings.Join(values[:last], ", "), values[last])
}

func atLeast[T cmp.Ordered](least T, otherwise string) func(T) (T, error) {
	return func(value T) (T, error) { return between(least, max(least, value), otherwise)(value) }
}

func between[T cmp.Ordered](least, most T, otherwise string) func(T) (T, error) {
	return func(value T) (T, error) {
		if value < least || value > most {
			return value, errors.New(otherwise)
		}
		return value, nil
	}
}

func union[T ~[]string](a, b T) T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
