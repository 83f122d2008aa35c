package arm

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Operations here take about this many times less than Azure's, so buckets refill to match.
const defaultSpeedup = 600

// Rate is a token bucket: Size requests at once, and one more each Refill.
type Rate struct {
	Size   int
	Refill time.Duration
}

// Limits are AKS's request buckets.
type Limits struct {
	Put                         Rate // one bucket for each pool, and one for the cluster
	GetCluster                  Rate
	ListSubscription, ListGroup Rate // of clusters
	Poll                        Rate
	Other                       Rate
}

// AzureLimits returns the documented limits. The simulator starts with these, 600 times faster.
func AzureLimits() Limits {
	return Limits{
		Put:              Rate{Size: 20, Refill: time.Minute},
		GetCluster:       Rate{Size: 60, Refill: time.Second},
		ListSubscription: Rate{Size: 500, Refill: time.Second},
		ListGroup:        Rate{Size: 60, Refill: time.Second},
		Poll:             Rate{Size: 200, Refill: time.Second / 2},
		Other:            Rate{Size: 60, Refill: time.Second},
	}
}

// Faster returns the limits with every bucket refilling factor times as fast.
func (l Limits) Faster(factor int) Limits {
	for _, rate := range []*Rate{&l.Put, &l.GetCluster, &l.ListSubscription, &l.ListGroup, &l.Poll, &l.Other} {
		rate.Refill /= time.Duration(factor)
	}
	return l
}

// SetLimits replaces the limits, and fills every bucket.
func (s *Server) SetLimits(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits = limits
	clear(s.buckets)
}

// bucket records when it will be full again, which says how many tokens it lacks.
type bucket struct{ fullAt time.Time }

// take uses a token, or returns how long it is until there is one.
func (b *bucket) take(rate Rate, now time.Time) time.Duration {
	debt := max(b.fullAt.Sub(now), 0) + rate.Refill
	if wait := debt - time.Duration(rate.Size)*rate.Refill; wait > 0 {
		return wait
	}
	b.fullAt = now.Add(debt)
	return 0
}

func (s *Server) throttle(c *call) (answer reply, throttled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, rate := "Other", s.limits.Other
	switch {
	case c.route.isPoll():
		name, rate = "GetOperation", s.limits.Poll
	case c.route.listsClusters():
		group := strings.ToLower(segmentAfter(c.Path, "resourceGroups"))
		name, rate = "ListManagedClusters/"+group, pick(group == "", s.limits.ListSubscription, s.limits.ListGroup)
	case !c.route.onCluster():
		return reply{}, false
	case c.Method == http.MethodPut:
		name, rate = "Put/"+c.Pool, s.limits.Put
	case c.Method == http.MethodGet && c.route.pattern == anyCluster:
		name, rate = "GetManagedCluster", s.limits.GetCluster
	}
	if s.buckets[name] == nil {
		s.buckets[name] = &bucket{}
	}
	wait := s.buckets[name].take(rate, time.Now())
	if wait == 0 {
		return reply{}, false
	}
	return tooManyRequests(aksError(http.StatusTooManyRequests, "Throttled", "The request limit of bucket %s has been exceeded.", name), wait), true
}

func tooManyRequests(err *Error, wait time.Duration) reply {
	answer := err.reply()
	answer.header = http.Header{"Retry-After": {strconv.Itoa(int(math.Ceil(wait.Seconds())))}}
	return answer
}
