// Package terminal lends the user's terminal to a program that runs elsewhere.
package terminal

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// Size is a terminal's size in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Is reports whether a file is a terminal.
func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// TakeOver makes a terminal raw and reports its sizes, until restore is called. Other files are left alone.
func TakeOver(ctx context.Context, file *os.File) (sizes <-chan Size, restore func()) {
	fd := int(file.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	changes, reports := make(chan os.Signal, 1), make(chan Size)
	changes <- syscall.SIGWINCH
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changes:
			}
			columns, rows, _ := term.GetSize(fd)
			select {
			case <-ctx.Done():
			case reports <- Size{Rows: uint16(rows), Columns: uint16(columns)}:
			}
		}
	}()
	return reports, func() {
		cancel()
		signal.Stop(changes)
		_ = term.Restore(fd, before)
	}
}
