// Package elftest makes the headers of Linux programs, for tests.
package elftest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"github.com/kube-up/kube-up/internal/base/elfhead"
)

// File returns a file that has the given head, followed by body. It cannot run.
func File(head elfhead.Head, body string) []byte {
	const address, textOffset = 0x10000, 64 + 3*56
	text := head.Interpreter + "\x00"
	dynamic := []elf.Dyn64{{Tag: int64(elf.DT_STRTAB), Val: address + textOffset}}
	add := func(tag elf.DynTag, value string) {
		dynamic = append(dynamic, elf.Dyn64{Tag: int64(tag), Val: uint64(len(text))})
		text += value + "\x00"
	}
	for _, name := range head.Needed {
		add(elf.DT_NEEDED, name)
	}
	add(elf.DT_RPATH, head.SearchPath)
	// Like conda, it pads the search path so that the file's size does not depend on it.
	text += string(make([]byte, 1024-len(text)))
	dynamic = append(dynamic, elf.Dyn64{})
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[head.Arch]
	var file bytes.Buffer
	for _, value := range []any{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(machine), Phoff: 64, Phnum: 3},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Vaddr: address, Filesz: 4096},
		elf.Prog64{Type: uint32(elf.PT_INTERP), Off: textOffset},
		elf.Prog64{Type: uint32(elf.PT_DYNAMIC), Off: uint64(textOffset + len(text)), Filesz: uint64(16 * len(dynamic))},
		[]byte(text), dynamic, []byte(body),
	} {
		_ = binary.Write(&file, binary.LittleEndian, value)
	}
	return file.Bytes()
}
