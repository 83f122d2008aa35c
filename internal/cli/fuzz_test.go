package cli

import (
	"os"
	"slices"
	"testing"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/aksrotate/aksrotate/internal/settings"
)

func FuzzConfig(f *testing.F) {
	released, err := os.ReadFile("testdata/config-v1.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(released)
	f.Add([]byte("<<: {soak: &a 1s}\nmove-timeout: *a\nWAIT-FOR: [a=b, ~, *a]\n---\n"))
	names := settingNames(new(app).newRoot())
	f.Fuzz(func(t *testing.T, text []byte) {
		file := viper.New()
		// After an error, the settings that could be read are still applied.
		_ = decodeConfig(text, names, file)
		var values settings.Settings
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		values.AddFlags(flags)
		for _, name := range file.AllKeys() {
			if !slices.Contains(names, name) {
				t.Errorf("%q was taken for a setting", name)
			}
			if flag := flags.Lookup(name); flag != nil {
				_ = set(flag, name, file.GetStringSlice(name)...)
			}
		}
		_ = values.Validate()
	})
}
