package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
	"github.com/aksrotate/aksrotate/internal/yamlfile"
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
	root, err := yamlfile.Parse(text)
	switch {
	case errors.Is(err, yamlfile.ErrEmpty):
		return nil
	case err != nil:
		return err
	case root.Kind != yaml.MappingNode:
		return yamlfile.At(root, errors.New("write each setting as NAME: VALUE"))
	}
	var file yamlfile.Reader
	for _, f := range file.Fields(root, true) {
		name := strings.ToLower(f.Key.Value)
		switch values, isText := textsOf(f.Value); {
		case !slices.Contains(names, name):
			file.Fail(f.Key, "%v", unknownSetting(f.Key.Value, names))
		case !isText:
			file.Fail(f.Value, "%s must be text or a list of text", f.Key.Value)
		case !yamlfile.IsNull(f.Value):
			into.Set(name, values)
		}
	}
	return file.Err()
}

func textsOf(node *yaml.Node) (values []string, isText bool) {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	values = []string{}
	for _, item := range items {
		if item = yamlfile.Resolve(item); item.Kind != yaml.ScalarNode {
			return nil, false
		} else if !yamlfile.IsNull(item) {
			values = append(values, item.Value)
		}
	}
	return values, true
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
