package drain

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// downtimeMeter measures the outages of a run's workloads. It sees the cluster during waits only, and
// relies on the pods' timestamps for what happened in between.
type downtimeMeter struct {
	mu      sync.Mutex
	watched workload.Promises
	// since has the start of each outage that lasts.
	since map[workload.Key]time.Time
	// total is the downtime up to observedAt that has not been taken yet.
	total      map[workload.Key]time.Duration
	observedAt time.Time
}

func newDowntimeMeter(promises workload.Promises, from time.Time) *downtimeMeter {
	m := &downtimeMeter{watched: workload.Promises{}, since: map[workload.Key]time.Time{}, observedAt: from}
	for key, promise := range promises {
		if promise.Ready > 0 || promise.Down {
			m.watched[key] = promise
		}
	}
	return m
}

func (m *downtimeMeter) watch(baseline Baseline) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, ready := range baseline {
		if _, watched := m.watched[key]; !watched && ready > 0 {
			m.watched[key] = workload.Promise{Ready: ready}
		}
	}
}

func (m *downtimeMeter) observe(v *view) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v.now.Before(m.observedAt) {
		return
	}
	// A timestamp is cut to the second, so while passes follow each other closely the clock is more exact.
	sinceLastPass := func(stamp time.Time) time.Time {
		if stamp.IsZero() || stamp.Add(time.Second).After(v.now) {
			return v.now
		}
		return latest(stamp.Add(time.Second), m.observedAt)
	}
	for key, promise := range m.watched {
		live := v.index.Get(key)
		_, wasDown := m.since[key]
		switch isDown := isAtZero(v, live, promise); {
		case isDown && wasDown:
			m.add(key, v.now.Sub(m.observedAt))
		case isDown:
			start := sinceLastPass(unreadySince(live))
			m.since[key] = slices.MinFunc([]time.Time{start, cmp.Or(unreadySince(live), start)}, time.Time.Compare)
			m.add(key, v.now.Sub(start))
		case wasDown:
			delete(m.since, key)
			m.add(key, sinceLastPass(firstReadyAt(live)).Sub(m.observedAt))
		}
	}
	m.observedAt = v.now
}

func firstReadyAt(live *workload.Workload) (first time.Time) {
	if live == nil {
		return first
	}
	for _, pod := range live.Pods {
		if at := readyChangedAt(pod); workload.Serving(pod) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

func (m *downtimeMeter) add(key workload.Key, downtime time.Duration) {
	if m.total == nil {
		m.total = map[workload.Key]time.Duration{}
	}
	m.total[key] += downtime
}

func (m *downtimeMeter) take() (total map[workload.Key]time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	total, m.total = m.total, nil
	return total
}

func (m *downtimeMeter) down(v *view) []Down {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []Down
	for _, key := range slices.SortedFunc(maps.Keys(m.watched), workload.Key.Compare) {
		if down, isDown := findOneDown(v, key, m.watched[key]); isDown {
			down.Since = cmp.Or(m.since[key], down.Since)
			list = append(list, down)
		}
	}
	return list
}
