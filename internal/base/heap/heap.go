// Package heap sets the garbage collector's pace by what the process is doing. A GOGC in the environment overrides it.
package heap

import (
	"os"
	"runtime/debug"
)

const (
	startingPercent = 400
	usualPercent    = 100
	// settledPercent trades a little CPU for the memory of processes that run on every machine.
	settledPercent = 40
)

// This runs before the initialisation of the large libraries, whose megabytes of tables are no garbage.
func init() { pace(startingPercent) }

// Usual is for a command, which may read a great deal and soon ends.
func Usual() { pace(usualPercent) }

// Settle is for a process that has done its start and stays. It gives back the memory that the start took.
func Settle() {
	pace(settledPercent)
	debug.FreeOSMemory()
}

func pace(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
