package takeover

import "golang.org/x/sys/unix"

const (
	trapInstruction      = "\x01\x00\x00\xd4" // SVC #0
	instructionAlignment = 4
	sysMmap              = unix.SYS_MMAP
)

func setCall(r *unix.PtraceRegs, trap, number uint64, args [6]uint64) {
	r.Pc, r.Regs[8] = trap, number
	copy(r.Regs[:], args[:])
}

func callResult(r *unix.PtraceRegs) uint64 { return r.Regs[0] }
