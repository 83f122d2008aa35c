package observer

import (
	"testing"
	"time"
)

func TestAnOutageIsTheToolsDoingUnlessItLostARace(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(d time.Duration, cause Cause) loss { return loss{at: now.Add(-d), cause: cause} }
	duringRollout := loss{at: now, cause: Evicted, duringRollout: true}
	for name, c := range map[string]struct {
		losses []loss
		want   bool
	}{
		"the only pod is evicted":                   {[]loss{ago(0, Evicted)}, true},
		"both pods are evicted at once":             {[]loss{ago(0, Evicted), ago(0, Evicted)}, true},
		"the other pod has long been unready":       {[]loss{ago(time.Minute, Unready), ago(0, Evicted)}, true},
		"the other pod has only just turned":        {[]loss{ago(time.Millisecond, Unready), ago(0, Evicted)}, false},
		"the pod that was left crashes":             {[]loss{ago(time.Second, Evicted), ago(0, Unready)}, false},
		"a rollout begins after the eviction":       {[]loss{ago(time.Second, Evicted), ago(0, Deleted)}, false},
		"the eviction came in the midst of one":     {[]loss{duringRollout, ago(0, Deleted)}, true},
		"it had no pod when the observer was begun": {nil, false},
	} {
		if got := outageAfter(c.losses, now).ByTool; got != c.want {
			t.Errorf("%s: ByTool = %t, want %t", name, got, c.want)
		}
	}
}
