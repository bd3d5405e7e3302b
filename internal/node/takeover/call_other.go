//go:build linux && !amd64 && !arm64

package takeover

import "golang.org/x/sys/unix"

// No machine has another architecture, but a driver may.
const (
	trapInstruction      = ""
	instructionAlignment = 1
	sysMmap              = 0
)

func setCall(*unix.PtraceRegs, uint64, uint64, [6]uint64) {}

func callResult(*unix.PtraceRegs) uint64 { return 0 }
