package journal

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"

	"github.com/aksrotate/aksrotate/internal/settings"
	"github.com/aksrotate/aksrotate/internal/workload"
)

func TestTotalsSurviveAKill(t *testing.T) {
	db := workload.Key{Kind: workload.KindStatefulSet, Namespace: "shop", Name: "db"}
	open := func(record *Record) *Journal {
		return Open(nil, clock.RealClock{}, record, "holder", settings.Defaults())
	}
	killed := open(&Record{})
	killed.ExpectMoves("apps", 10)
	killed.RecordDowntime(map[workload.Key]time.Duration{db: 5 * time.Second}, []workload.Key{db})

	next := open(killed.Record())
	next.ExpectMoves("apps", 4)
	next.RecordMoves(4, []string{"apps"})
	next.RecordDowntime(map[workload.Key]time.Duration{db: 7 * time.Second}, nil)
	// The delete drains once more, and finds nothing.
	next.ExpectMoves("apps", 0)

	totals := next.Record().Totals
	if diff := cmp.Diff(map[workload.Key]time.Duration{db: 12 * time.Second}, totals.Downtime); diff != "" || totals.PodsMoved != 10 {
		t.Errorf("%d pods moved, want 10; downtime (-want +got):\n%s", totals.PodsMoved, diff)
	}
	if earlier := killed.Record().Totals; earlier.Downtime[db] != 5*time.Second || earlier.ToMove["apps"] != 10 {
		t.Errorf("an earlier record was changed: %+v", earlier)
	}
}
