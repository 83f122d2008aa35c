package pool

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Gen2Header asks for the generation 2 image of Windows Server 2022. No pool property records it.
const Gen2Header = "UseWindowsGen2VM"

// Headers are HTTP headers for the request that creates a pool.
type Headers map[string]string

// reservedHeader matches the headers that the request needs for itself, and those that could put a secret in the journal.
var reservedHeader = regexp.MustCompile(`(?i)authorization|cookie|^(host|accept.*|content-.*|if-.*|user-agent|connection|transfer-encoding|te|trailer|upgrade|expect|x-http-method.*)$`)

// ParseHeaders reads NAME=VALUE,NAME=VALUE. As in az, a name that is repeated collects its values.
func ParseHeaders(text string) (Headers, error) {
	headers := Headers{}
	for item := range strings.SplitSeq(text, ",") {
		name, value, paired := strings.Cut(item, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch earlier, spelling := headers.find(name); {
		case !paired && name == "":
		case reservedHeader.MatchString(name) && httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("the header %s cannot be set", name)
		case !httpguts.ValidHeaderFieldName(name) || value == "" || !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("write each header as NAME=VALUE, with commas between them, as in %s=true", Gen2Header)
		case earlier != "":
			headers[spelling] += "," + value
		default:
			headers[name] = value
		}
	}
	return headers, nil
}

func (h Headers) find(name string) (value, spelling string) {
	for spelling, value := range h {
		if strings.EqualFold(spelling, name) {
			return value, spelling
		}
	}
	return "", ""
}

// Gen2 reports whether the headers ask for a generation 2 image, and whether they say so either way.
func (h Headers) Gen2() (asked, given bool) {
	value, _ := h.find(Gen2Header)
	return strings.EqualFold(value, "true"), value != ""
}

// String lists the headers in order, as the flag takes them.
func (h Headers) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		pairs = append(pairs, name+"="+h[name])
	}
	return strings.Join(pairs, ",")
}
