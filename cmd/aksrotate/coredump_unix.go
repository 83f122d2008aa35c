//go:build unix

package main

import "syscall"

// disableCoreDumps keeps the tokens in memory off the disk.
func disableCoreDumps() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_CORE, &limit) == nil {
		limit.Cur = 0
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &limit) // Any process may lower its limit.
	}
}
