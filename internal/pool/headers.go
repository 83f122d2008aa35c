package pool

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Gen2Header asks for the generation 2 image of Windows Server 2022. No pool property records it.
const Gen2Header = "UseWindowsGen2VM"

// Headers are HTTP headers for the request that creates a pool.
type Headers map[string]string

var (
	// reservedHeader matches the headers that the request needs for itself.
	reservedHeader = regexp.MustCompile(`(?i)authorization|cookie|^(host|accept.*|content-.*|if-.*|user-agent|connection|transfer-encoding|te|trailer|upgrade|expect|x-http-method.*)$`)
	secretHeader   = regexp.MustCompile(`(?i)auth|token|secret|passw|pwd|key|credential|signature|session|(^|-)(sas|sig|jwt)($|-)`)
	// AKS's own headers take a switch, or the name of a feature or an image. A key or a token is longer, or has other characters.
	plainName = regexp.MustCompile(`^[\w./-]+$`)
	longWord  = regexp.MustCompile(`[[:alnum:]]{28,}`)
)

// looksSecret keeps credentials out of the journal and saved plans, which hold the headers so that another machine can resume.
func looksSecret(name, value string) bool {
	if isSwitch(value) {
		return false
	}
	return secretHeader.MatchString(name) || !plainName.MatchString(value) ||
		slices.ContainsFunc(longWord.FindAllString(value, -1), func(word string) bool { return strings.ContainsAny(word, "0123456789") })
}

func isSwitch(value string) bool {
	_, err := strconv.ParseBool(value)
	return err == nil
}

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
		case looksSecret(name, value):
			return nil, fmt.Errorf("the header %s looks like a secret, and headers are stored in the journal and in saved plans: give only true, false or a feature's name", name)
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

// Equal reports whether two sets have the same headers, whose names have no letter case.
func (h Headers) Equal(other Headers) bool {
	for name, value := range h {
		if otherValue, _ := other.find(name); otherValue != value {
			return false
		}
	}
	return len(h) == len(other)
}

// Redacted lists the headers for display. A value that is not true or false could be a secret, and is left out.
func (h Headers) Redacted() string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if isSwitch(h[name]) {
			name += "=" + h[name]
		}
		items = append(items, name)
	}
	return strings.Join(items, ", ")
}

// TakesGen2Header reports whether a header, and not the VM size, chooses the generation of the pool's image.
func (p Pool) TakesGen2Header() bool {
	return p.IsWindows() && (p.is(OSSKU, "Windows2022") || p.is(OSSKU, ""))
}

// WithGen2Header returns the pool with that header, where it applies and has not been given.
func (p Pool) WithGen2Header() Pool {
	if _, given := p.Headers.Gen2(); given || !p.TakesGen2Header() {
		return p
	}
	headers := Headers{Gen2Header: "true"}
	maps.Copy(headers, p.Headers)
	p.Headers = headers
	return p
}

// keepingGeneration adds the header without which a clone of a generation 2 Windows pool would be generation 1.
func (p Pool) keepingGeneration() Pool {
	if p.Gen2Image() && strings.HasPrefix(strings.ToLower(p.Image()), "akswindows") {
		return p.WithGen2Header()
	}
	return p
}

// AsksForGen2 reports whether the request that creates the pool would ask for a generation 2 image.
func (p Pool) AsksForGen2() bool {
	asked, _ := p.keepingGeneration().Headers.Gen2()
	return asked && p.TakesGen2Header()
}
