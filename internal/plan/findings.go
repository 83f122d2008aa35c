package plan

// Findings that a run names in its messages, for --allow. The object of each is a pool.
const (
	// FindingPoolChanged is a pool that someone changed after the run began.
	FindingPoolChanged = "pool-changed"
	// FindingMissingNodes is a new pool with fewer usable nodes than it should have.
	FindingMissingNodes = "missing-nodes"
	// FindingPoolNotRestored is a pool that abandon cannot update.
	FindingPoolNotRestored = "pool-not-restored"
	// FindingSystemPoolIdentity is a System pool that is renamed, demoted or retired.
	FindingSystemPoolIdentity = "system-pool-identity"
)
