package workload

import "github.com/aksrotate/aksrotate/internal/scheduling"

// Room is the former name of [scheduling.Simulator].
type Room = scheduling.Simulator

// Former names of functions in package scheduling.
var (
	NewRoom      = scheduling.NewSimulator
	DaemonRunsOn = scheduling.DaemonRunsOn
)
