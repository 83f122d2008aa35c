package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/settings"
)

// readConfig returns the config file's settings, each as a list of text. After an error it has those that could be read.
func (a *app) readConfig(root *cobra.Command) (*viper.Viper, error) {
	file := viper.New()
	named := cmp.Or(a.output.config, os.Getenv(settings.EnvironmentName("config")))
	folder, err := os.UserConfigDir()
	if named == "" && err != nil {
		return file, nil //nolint:nilerr // With no home there is no default file.
	}
	path := cmp.Or(named, filepath.Join(folder, "aksrotate", "config.yaml"))
	text, err := a.readText(path, smallFileLimit)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	if err == nil {
		err = decodeConfig(text, settingNames(root), file)
	}
	if err != nil {
		return file, fmt.Errorf("config file %s: %w", path, err)
	}
	return file, nil
}

// decodeConfig keeps each value as it is written. Viper's own decoder would turn an API version into a time, and a name of 010 into 8.
func decodeConfig(text []byte, names []string, into *viper.Viper) error {
	nodes := map[string]yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document map[string]yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("write each setting once, as NAME: VALUE: %w", err)
		}
		if len(nodes) > 0 && len(document) > 0 {
			return errors.New("it holds several YAML documents: remove the --- between them")
		}
		maps.Copy(nodes, document)
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(nodes)) {
		node, name := nodes[key], strings.ToLower(key)
		values, isText := textsOf(&node)
		switch {
		case !slices.Contains(names, name):
			problems = append(problems, unknownSetting(key, names))
		case into.IsSet(name):
			problems = append(problems, fmt.Errorf("%q is given twice", name))
		case !isText:
			problems = append(problems, fmt.Errorf("line %d: %s must be text or a list of text", node.Line, key))
		case node.ShortTag() != "!!null":
			into.Set(name, values)
		}
	}
	return errors.Join(problems...)
}

func textsOf(node *yaml.Node) (values []string, isText bool) {
	if node.Decode(&values) == nil {
		return values, true
	}
	var value string
	err := node.Decode(&value)
	return []string{value}, err == nil
}

func unknownSetting(key string, names []string) error {
	if near := pool.Nearest(key, names); near != "" {
		return fmt.Errorf("%q is not a setting: did you mean %q?", key, near)
	}
	return fmt.Errorf("%q is not a setting: the file takes only target, connection, run and output settings", key)
}

func settingNames(root *cobra.Command) []string {
	var names []string
	collect := func(flag *pflag.Flag) {
		if isSetting(flag) {
			names = append(names, flag.Name)
		}
	}
	root.PersistentFlags().VisitAll(collect)
	for _, command := range root.Commands() {
		command.Flags().VisitAll(collect)
	}
	return names
}
