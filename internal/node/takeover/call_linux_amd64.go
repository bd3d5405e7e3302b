package takeover

import "golang.org/x/sys/unix"

const (
	trapInstruction      = "\x0f\x05" // SYSCALL
	instructionAlignment = 1
	sysMmap              = unix.SYS_MMAP
)

func setCall(r *unix.PtraceRegs, trap, number uint64, args [6]uint64) {
	// Orig_rax would make the kernel restart the call that was interrupted.
	r.Rip, r.Rax, r.Orig_rax = trap, number, ^uint64(0)
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = args[0], args[1], args[2], args[3], args[4], args[5]
}

func callResult(r *unix.PtraceRegs) uint64 { return r.Rax }
