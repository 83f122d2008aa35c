package poolspec

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aksrotate/aksrotate/internal/pool"
)

var portRange = regexp.MustCompile(`^(\d{1,5})(?:-(\d{1,5}))?/(\w+)$`)

// FlagEdits turns the words given to a property's flag into edits. For the two
// file syntaxes the one word is the file's text.
func FlagEdits(p pool.Property, words []string) ([]pool.Edit, error) {
	switch p.Syntax {
	case pool.List:
		return Edits(p.Path, items(words))
	case pool.Pairs, pool.IPTags:
		return pairEdits(p, words)
	case pool.PortRanges:
		return portEdits(p.Path, items(words))
	case pool.MembersFile:
		return membersEdits(p.Path, words[0])
	case pool.TextFile:
		text := strings.ReplaceAll(words[0], "\r\n", "\n")
		return Edits(p.Path, base64.StdEncoding.EncodeToString([]byte(text)))
	default:
		return Edits(p.Path, words[0])
	}
}

func items(words []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(words, " "), ",", " "))
}

// splitPairs cuts a word at its commas only when each piece is a pair, as a tag's value may hold commas.
func splitPairs(word string) []string {
	pieces := strings.Split(strings.TrimSuffix(word, ","), ",")
	for _, piece := range pieces {
		if !strings.Contains(piece, "=") {
			return []string{word}
		}
	}
	return pieces
}

func pairEdits(p pool.Property, words []string) ([]pool.Edit, error) {
	if p.Path != pool.Tags {
		words = items(words)
	}
	pairs, ipTags := map[string]string{}, []any{}
	for _, word := range words {
		if word == "" {
			continue
		}
		for _, pair := range splitPairs(word) {
			key, value, hasValue := strings.Cut(pair, "=")
			key = strings.TrimSpace(key)
			if key == "" || !hasValue && p.Path != pool.Tags {
				return nil, fmt.Errorf("%q is not KEY=VALUE", pair)
			}
			if earlier, given := pairs[key]; given && earlier != value {
				return nil, fmt.Errorf("%q is given twice, as %q and %q", key, earlier, value)
			}
			pairs[key] = value
			ipTags = append(ipTags, map[string]any{"ipTagType": key, "tag": value})
		}
	}
	if p.Syntax == pool.IPTags {
		return Edits(p.Path, ipTags)
	}
	return Edits(p.Path, pairs)
}

func portEdits(path string, words []string) ([]pool.Edit, error) {
	ports := []any{}
	for _, word := range words {
		var first, last int
		match := portRange.FindStringSubmatch(word)
		if match != nil {
			first, _ = strconv.Atoi(match[1])
			last = first
			if match[2] != "" {
				last, _ = strconv.Atoi(match[2])
			}
		}
		if first < 1 || last < first || last > 65535 {
			return nil, fmt.Errorf("%q is not a port range: write 80/tcp or 4000-5000/udp", word)
		}
		ports = append(ports, map[string]any{"portStart": first, "portEnd": last, "protocol": match[3]})
	}
	return Edits(path, ports)
}

// SetEdits reads the PATH=VALUE of --set. VALUE is JSON for lists and objects,
// and plain text otherwise. With anyPath, a path that this release does not know is taken as given.
func SetEdits(assignment string, anyPath bool) ([]pool.Edit, error) {
	path, text, found := strings.Cut(assignment, "=")
	if !found {
		return nil, fmt.Errorf("%q is not PATH=VALUE", assignment)
	}
	path = cleanPath(path)
	var value any = text
	if known := pool.SchemaAt(path); known == nil || known.Kind != pool.KindText {
		var decoded any
		if json.Unmarshal([]byte(text), &decoded) == nil {
			value = decoded
		}
	}
	return pathEdits(path, value, anyPath)
}

// UnsetEdits reads the PATH of --unset.
func UnsetEdits(path string, anyPath bool) ([]pool.Edit, error) {
	return pathEdits(cleanPath(path), nil, anyPath)
}

func cleanPath(path string) string { return strings.TrimPrefix(strings.TrimSpace(path), "properties.") }

func pathEdits(path string, value any, anyPath bool) ([]pool.Edit, error) {
	if path == "" {
		return nil, errors.New("the path is empty: name a property such as kubeletDiskType")
	}
	if !isPath(path) {
		return nil, fmt.Errorf("%q is not an ARM path", path)
	}
	if err := CheckDepth(value); err != nil {
		return nil, err
	}
	edits, err := Edits(path, value)
	if !errors.Is(err, ErrUnknownProperty) {
		return edits, err
	}
	if anyPath {
		return []pool.Edit{{Path: path, Value: value}}, nil
	}
	return nil, fmt.Errorf("%w (for a property newer than this release, add --api-version)", err)
}
