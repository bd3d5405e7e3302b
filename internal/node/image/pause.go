package image

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
)

// The pause program is one read-only segment: headers, two constants, code.
const (
	loadAddress  = 0x400000
	ignoreOffset = 64 + 2*56
	stopOffset   = ignoreOffset + 32
	codeOffset   = stopOffset + 8
)

// Linux's numbers, which are the same on both architectures.
const (
	sigINT, sigTERM, sigCHLD = 2, 15, 17
	sigIgnore                = 1
	sigsetSize               = 8
)

// Pause returns the program that holds a pod's namespaces. It ignores SIGCHLD, so that the kernel reaps orphans,
// and exits on SIGINT or SIGTERM. It blocks those two and waits for them, since PID 1 gets no default actions.
func Pause(arch string) ([]byte, error) {
	var machine elf.Machine
	var code []byte
	switch arch {
	case "amd64":
		machine, code = elf.EM_X86_64, pauseAMD64()
	case "arm64":
		machine, code = elf.EM_AARCH64, pauseARM64()
	default:
		return nil, fmt.Errorf("machines must be amd64 or arm64, not %s", arch)
	}
	size := uint64(codeOffset + len(code))
	return encode(
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
			Entry: loadAddress + codeOffset, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 2,
		},
		elf.Prog64{
			Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X),
			Vaddr: loadAddress, Paddr: loadAddress, Filesz: size, Memsz: size, Align: 1 << 16,
		},
		elf.Prog64{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
		[4]uint64{sigIgnore},                 // ignore: a struct sigaction
		uint64(1<<(sigINT-1)|1<<(sigTERM-1)), // stop: a signal set
		code,
	), nil
}

func pauseAMD64() []byte {
	ignore, stop := uint32(loadAddress+ignoreOffset), uint32(loadAddress+stopOffset)
	return encode(
		[]byte{0xb8}, uint32(13), // mov eax, rt_sigaction
		[]byte{0xbf}, uint32(sigCHLD), // mov edi, SIGCHLD
		[]byte{0xbe}, ignore, // mov esi, ignore
		[]byte{0x31, 0xd2},                     // xor edx, edx: NULL in all three calls
		[]byte{0x41, 0xba}, uint32(sigsetSize), // mov r10d, 8: also for all three
		[]byte{0x0f, 0x05}, // syscall

		[]byte{0xb8}, uint32(14), // mov eax, rt_sigprocmask
		[]byte{0x31, 0xff}, // xor edi, edi: SIG_BLOCK
		[]byte{0xbe}, stop, // mov esi, stop
		[]byte{0x0f, 0x05}, // syscall

		[]byte{0xb8}, uint32(128), // wait: mov eax, rt_sigtimedwait
		[]byte{0xbf}, stop, // mov edi, stop
		[]byte{0x31, 0xf6}, // xor esi, esi
		[]byte{0x0f, 0x05}, // syscall
		[]byte{0x85, 0xc0}, // test eax, eax
		[]byte{0x78, 0xee}, // js wait: a thaw or SIGCONT interrupts the call

		[]byte{0xb8}, uint32(231), // mov eax, exit_group
		[]byte{0x31, 0xff}, // xor edi, edi
		[]byte{0x0f, 0x05}, // syscall
	)
}

func pauseARM64() []byte {
	const svc = 0xd4000001
	mov := func(register, value uint32) uint32 { return 0xd2800000 | value<<5 | register }
	movk16 := func(register, value uint32) uint32 { return 0xf2a00000 | value<<5 | register }
	return encode([]uint32{
		mov(8, 134),                                      // x8 = rt_sigaction
		mov(0, sigCHLD),                                  // x0 = SIGCHLD
		mov(1, ignoreOffset), movk16(1, loadAddress>>16), // x1 = ignore
		mov(2, 0),          // x2 = NULL in all three calls
		mov(3, sigsetSize), // x3 = 8, also for all three
		svc,

		mov(8, 135),                                    // x8 = rt_sigprocmask
		mov(0, 0),                                      // x0 = SIG_BLOCK
		mov(1, stopOffset), movk16(1, loadAddress>>16), // x1 = stop
		svc,

		mov(8, 137),                                    // x8 = rt_sigtimedwait
		mov(1, 0),                                      // x1 = NULL
		mov(0, stopOffset), movk16(0, loadAddress>>16), // wait: x0 = stop
		svc,
		0xb7ffffa0, // tbnz x0, #63, wait: a thaw or SIGCONT interrupts the call

		mov(8, 94), // x8 = exit_group
		mov(0, 0),  // x0 = 0
		svc,
	})
}

func encode(values ...any) []byte {
	var buffer bytes.Buffer
	for _, value := range values {
		// Values of fixed size always encode.
		_ = binary.Write(&buffer, binary.LittleEndian, value)
	}
	return buffer.Bytes()
}
