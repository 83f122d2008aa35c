package plan

import (
	"github.com/aksrotate/aksrotate/internal/pool"
)

// withHeaders gives a pool the request's headers, and the one that a Windows pool needs for a size with no generation 1.
func (p *planner) withHeaders(want pool.Pool, request pool.Request) pool.Pool {
	want.Headers = request.Headers
	if size, _ := p.snapshot.Size(want.VMSize()); size.Gen2Only {
		return want.WithGen2Header()
	}
	return want
}

// changesGeneration reports whether a request asks a Windows pool for the image generation that it does not have.
func changesGeneration(live pool.Pool, request pool.Request) bool {
	gen2, given := request.Headers.Gen2()
	return given && live.TakesGen2Header() && live.Image() != "" && gen2 != live.Gen2Image()
}

// noteUnusedHeaders speaks up when a request's headers have no create to go with.
func (p *planner) noteUnusedHeaders(live pool.Pool, request pool.Request) {
	if _, given := request.Headers.Gen2(); len(request.Headers) > 1 || len(request.Headers) == 1 && !given {
		p.note("The custom headers go only with the request that creates a pool. To apply them to %s, add --recreate.", live.Name)
	}
}

func describeHeaders(step Step) string {
	if step.Spec == nil || len(step.Spec.Headers) == 0 {
		return ""
	}
	return ", sending " + step.Spec.Headers.Redacted()
}
