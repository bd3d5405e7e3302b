// Package elfhead reads what the loader would from a 64-bit little-endian Linux program. Unlike debug/elf it
// ignores section headers, which tools such as patchelf leave damaged, and it reads only a few kilobytes.
package elfhead

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// ErrNotELF means that a file is something else, such as a script.
var ErrNotELF = errors.New("not a 64-bit Linux program")

// Head says what a program needs in order to start.
type Head struct {
	// Arch is a GOARCH.
	Arch        string
	Interpreter string
	Needed      []string
	// SearchPath is the RPATH or RUNPATH, and SearchPathOffset its place in the file.
	SearchPath       string
	SearchPathOffset int64
}

// Read reads the head of the program or library at path.
func Read(path string) (Head, error) {
	file, err := os.Open(path)
	if err != nil {
		return Head{}, err
	}
	defer file.Close()
	head, err := read(file)
	if err != nil {
		return Head{}, fmt.Errorf("%s: %w", path, err)
	}
	return head, nil
}

func read(file io.ReaderAt) (Head, error) {
	var header elf.Header64
	if decode(file, 0, &header) != nil || string(header.Ident[:4]) != elf.ELFMAG ||
		elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return Head{}, ErrNotELF
	}
	segments := make([]elf.Prog64, header.Phnum)
	err := decode(file, header.Phoff, segments)
	head := Head{Arch: arch(elf.Machine(header.Machine))}
	for _, segment := range segments {
		if err != nil {
			break
		}
		switch elf.ProgType(segment.Type) {
		case elf.PT_INTERP:
			head.Interpreter, err = text(file, segment.Off)
		case elf.PT_DYNAMIC:
			err = head.readDynamic(file, segment, segments)
		}
	}
	if err != nil {
		return Head{}, fmt.Errorf("damaged ELF headers: %w", err)
	}
	return head, nil
}

func (h *Head) readDynamic(file io.ReaderAt, dynamic elf.Prog64, segments []elf.Prog64) error {
	const entrySize, maxEntries = 16, 4096
	entries := make([]elf.Dyn64, min(dynamic.Filesz/entrySize, maxEntries))
	if err := decode(file, dynamic.Off, entries); err != nil {
		return err
	}
	var table uint64
	for i, entry := range entries {
		if elf.DynTag(entry.Tag) == elf.DT_NULL {
			entries = entries[:i]
			break
		}
		if elf.DynTag(entry.Tag) == elf.DT_STRTAB {
			table = fileOffset(segments, entry.Val)
		}
	}
	for _, entry := range entries {
		tag := elf.DynTag(entry.Tag)
		if tag != elf.DT_NEEDED && tag != elf.DT_RPATH && tag != elf.DT_RUNPATH {
			continue
		}
		value, err := text(file, table+entry.Val)
		if err != nil {
			return err
		}
		if tag == elf.DT_NEEDED {
			h.Needed = append(h.Needed, value)
		} else {
			h.SearchPath, h.SearchPathOffset = value, int64(table+entry.Val)
		}
	}
	return nil
}

func fileOffset(segments []elf.Prog64, address uint64) uint64 {
	for _, s := range segments {
		if elf.ProgType(s.Type) == elf.PT_LOAD && address >= s.Vaddr && address-s.Vaddr < s.Filesz {
			return address - s.Vaddr + s.Off
		}
	}
	return 0
}

func arch(machine elf.Machine) string {
	switch machine {
	case elf.EM_X86_64:
		return "amd64"
	case elf.EM_AARCH64:
		return "arm64"
	default:
		return machine.String()
	}
}

func decode(file io.ReaderAt, offset uint64, value any) error {
	return binary.Read(io.NewSectionReader(file, int64(offset), int64(binary.Size(value))), binary.LittleEndian, value)
}

func text(file io.ReaderAt, offset uint64) (string, error) {
	value, err := bufio.NewReader(io.NewSectionReader(file, int64(offset), 1<<16)).ReadString(0)
	return strings.TrimSuffix(value, "\x00"), err
}
