// Package workload decides how each pod can move and where it fits.
//
// Everything here is a pure function of [cluster.Objects]. The plan, the
// checks and the drain all ask the same functions, so what the plan forecasts
// is what the drain does.
//
// [NewIndex] groups pods into workloads and matches them to PDBs and
// webhooks. [Index.Decide] says how one pod leaves its node, [Index.Forecast]
// sums that up for a workload.
package workload
