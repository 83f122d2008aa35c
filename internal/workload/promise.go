package workload

// Promise is what a plan said about one workload that it moves. The journal keeps it, and the
// drain judges by it, so that a workload which got worse since is not taken to have always been so.
type Promise struct {
	// Ready is how many of its pods were Ready. It is zero in a format 1 journal, which did not keep it.
	Ready int `json:"ready,omitempty"`
	// Down is true when the plan announced that it would have no Ready pod for a time.
	Down bool `json:"down,omitempty"`
	// Pending is true when the plan said that its replacements stay Pending until a later step, as when
	// it is pinned to the pool's name. It is then neither limited by --max-down nor put back.
	Pending bool `json:"pending,omitempty"`
}

// Promises has a promise for each workload that a plan moves. Any other workload gets the
// zero value: it stays up.
type Promises map[Key]Promise
