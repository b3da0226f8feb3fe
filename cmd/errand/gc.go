package main

import (
	"os"
	"runtime/debug"
)

// heapFloor is counted as live but never touched, so it takes no memory.
var heapFloor []byte //nolint:unused // being reachable is its use

// tuneGC collects a small heap less often than Go would, which is every
// few steps, and a large one a little more often. GOGC turns it off.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		heapFloor = make([]byte, 20<<20)
		debug.SetGCPercent(70)
	}
}
