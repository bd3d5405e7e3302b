// Package flagcheck asks the real programs which of the user's flags and feature gates they would reject.
package flagcheck

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
)

// A Rejection is one flag, gate or list item that a program refuses.
type Rejection struct {
	Program string
	// Setting is where the flag came from, if that is known.
	Setting string
	// Flag is the offending flag, with only the offending item of a list.
	Flag   string
	Reason string
}

func (r *Rejection) Error() string {
	text := fmt.Sprintf("%s rejects %s: %s", r.Program, r.Flag, r.Reason)
	if r.Setting == "" {
		return text
	}
	return r.Setting + ": " + text
}

// check returns a *Rejection for everything in args that the program refuses. It starts no server.
// A program that it does not know passes, and so, with a note, does one that cannot run on this host.
func check(ctx context.Context, cacheDir string, program cloud.Program, probes []probe, items []item) []error {
	if len(items) == 0 || len(probes) == 0 {
		return nil
	}
	// Only passes are remembered, and only by a digest, since flags can hold secrets.
	marker := filepath.Join(cacheDir, "checked", fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %v %q", program.SHA256, probes, words(items)))))
	remember := cacheDir != "" && program.SHA256 != ""
	if _, err := os.Stat(marker); err == nil && remember {
		return nil
	}
	s := search{program: program, items: items}
	err := s.run(ctx, probes)
	switch {
	case ctx.Err() != nil:
		return []error{ctx.Err()}
	case err != nil:
		progress.Notef(ctx, "the flags of %s were not checked, since it cannot run on this host: %v", program.Name, err)
	case len(s.rejections) == 0 && remember && os.MkdirAll(filepath.Dir(marker), 0o755) == nil:
		_ = os.WriteFile(marker, nil, 0o644)
	}
	return s.rejections
}

// A search removes the items that a program rejects until it accepts the rest. Programs mostly stop at their first
// complaint, and items cannot be tried alone, because one gate may depend on another or on --emulated-version.
type search struct {
	program    cloud.Program
	items      []item
	rejections []error
}

func (s *search) run(ctx context.Context, probes []probe) error {
	for _, it := range slices.Clone(s.items) {
		switch {
		case it.flag == "":
			s.reject(it, "it is not a flag; write --flag or --flag=value")
		case slices.Contains([]string{"help", "h", "version"}, it.flag):
			s.reject(it, "it would print something and exit; remove it")
		case it.bare:
			// Among others, a flag that lacks its value would take the next one for it.
			complaints, err := probes[0].ask(ctx, s.program.Path, []item{it})
			if err != nil {
				return err
			}
			if len(complaints) > 0 {
				if err := probes[0].works(ctx, s.program.Path); err != nil {
					return err
				}
				s.reject(it, strings.Join(complaints, ", "))
			}
		}
	}
	for _, p := range probes {
		if err := s.eliminate(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) reject(it item, reason string) {
	program := strings.TrimSpace(s.program.Name + " " + s.program.Version)
	s.rejections = append(s.rejections, &Rejection{Program: program, Setting: it.setting, Flag: it.word, Reason: reason})
	s.items = without(s.items, it)
}

func (s *search) eliminate(ctx context.Context, p probe) error {
	if len(p.relevant(s.items)) == 0 {
		return nil
	}
	complaints, err := p.ask(ctx, s.program.Path, s.items)
	if err != nil || len(complaints) == 0 {
		return err
	}
	var expected []string
	if p.failsOnPurpose {
		expected, err = p.ask(ctx, s.program.Path, nil)
	} else {
		err = p.works(ctx, s.program.Path)
	}
	for err == nil && len(minus(complaints, expected)) > 0 {
		complaints, err = s.rejectOne(ctx, p, minus(complaints, expected))
	}
	return err
}

// rejectOne finds an item without which some of the complaints go away, and returns what the program says then.
func (s *search) rejectOne(ctx context.Context, p probe, complaints []string) ([]string, error) {
	suspects := p.relevant(s.items)
	text := strings.Join(complaints, ", ")
	slices.SortStableFunc(suspects, func(a, b item) int { return b.mentions(text) - a.mentions(text) })
	for _, suspect := range suspects {
		rest, err := p.ask(ctx, s.program.Path, without(s.items, suspect))
		if err != nil {
			return nil, err
		}
		if gone := minus(complaints, rest); len(gone) > 0 {
			// An early complaint hides later ones, so others may have gone that are not this item's.
			s.reject(suspect, strings.Join(suspect.own(gone, suspects), ", "))
			return rest, nil
		}
	}
	// Several items cause the same complaint, such as an unknown flag given twice.
	if len(suspects) == 0 {
		return nil, errors.New(text)
	}
	s.reject(suspects[0], text)
	return p.ask(ctx, s.program.Path, s.items)
}

func minus(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}
