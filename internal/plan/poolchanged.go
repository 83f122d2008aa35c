package plan

// FindingPoolChanged is the id that a run stops with when someone changed a pool after it began.
const FindingPoolChanged = "pool-changed"
