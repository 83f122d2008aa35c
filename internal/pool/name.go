package pool

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	linuxNameLimit   = 12
	windowsNameLimit = 6
	reservedName     = "aksmanagedap"
)

// NamePattern matches a pool name of any length.
var NamePattern = regexp.MustCompile(`^[a-z][a-z0-9]*$`)

var hashSuffix = regexp.MustCompile(`[0-9][0-9a-f]{3}$`)

func nameLimit(windows bool) int {
	if windows {
		return windowsNameLimit
	}
	return linuxNameLimit
}

// CheckName says what is wrong with a name for a new pool.
func CheckName(name string, windows bool) error {
	switch {
	case !NamePattern.MatchString(name):
		return fmt.Errorf("%q is not a pool name: use lowercase letters and digits, starting with a letter", name)
	case windows && len(name) > windowsNameLimit:
		return fmt.Errorf("%q is too long for a Windows pool: use at most %d characters", name, windowsNameLimit)
	case len(name) > linuxNameLimit:
		return fmt.Errorf("%q is too long for a pool: use at most %d characters", name, linuxNameLimit)
	case name == reservedName:
		return fmt.Errorf("the pool name %q is reserved by AKS: choose another", name)
	}
	return nil
}

func withSuffix(base, suffix string, windows bool) string {
	return base[:min(len(base), nameLimit(windows)-len(suffix))] + suffix
}

// TempName returns an unused name for the temporary pool that holds the pods while a pool is recreated.
func TempName(name string, windows bool, taken []string) string {
	temp := withSuffix(name, "tmp", windows)
	for n := 2; temp == name || slices.Contains(taken, temp); n++ {
		temp = withSuffix(name, "tmp"+strconv.Itoa(n), windows)
	}
	return temp
}

// NextName returns an unused name that counts on from a pool's own: apps2 after apps, and pool2 after pool1.
func NextName(name string, windows bool, pools []Pool) string {
	base := strings.TrimRight(name, "0123456789")
	for n := 2; ; n++ {
		next := withSuffix(base, strconv.Itoa(n), windows)
		if _, taken := Find(pools, next); !taken {
			return next
		}
	}
}

// HashedName returns the pool's name with a suffix derived from the requested
// settings, in place of any earlier suffix. It needs no live state, so a repeat
// of the command finds the pool again after the old one is gone.
func (r Request) HashedName(windows bool) string {
	settings := make([]string, len(r.Edits))
	for i, edit := range r.Edits {
		settings[i] = edit.Path + canonical(Normalize(edit.Value), ignoresCase(edit.Path))
	}
	slices.Sort(settings)
	base := r.Pool[:1] + hashSuffix.ReplaceAllString(r.Pool[1:], "")
	// Cutting the name short must not give nodepool1 and nodepool2 the same result.
	settings = append(settings, base)
	for {
		text, _ := json.Marshal(settings)
		sum := sha256.Sum256(text)
		name := withSuffix(base, fmt.Sprintf("%d%x%02x", sum[0]%10, sum[1]%16, sum[2]), windows)
		if name != r.Pool {
			return name
		}
		settings = append(settings, strings.ToUpper(name))
	}
}
