package settings

import (
	"slices"
	"strings"
	"testing"
)

func TestParseAllow(t *testing.T) {
	allow, err := parseAllow(Allow{" Quota = standardDSv5Family", "unmanaged-pod=shop/a", "spill", "spill"})
	if want := (Allow{"quota=standarddsv5family", "spill", "unmanaged-pod=shop/a"}); err != nil || !slices.Equal(allow, want) {
		t.Fatalf("got %q, %v", allow, err)
	}
	if !allow.Accepts("quota", "", "standardDSv5Family") || !allow.Accepts("spill", "x", "y") || allow.Accepts("unmanaged-pod", "other", "a") {
		t.Error("it accepts the wrong objects")
	}
	for _, value := range []string{"spill=", "spill=a/", "spill=Deployment/a/b"} {
		if _, err := parseAllow(Allow{value}); err == nil || !strings.Contains(err.Error(), "write ID") {
			t.Errorf("%q: the error is %v, want %q", value, err, "write ID")
		}
	}
}
