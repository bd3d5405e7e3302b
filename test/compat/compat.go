// Package compat holds today's Go API, commands and flags to what each release promised.
//
// A promise is one line of text, "subject: fact". The files in testdata list those of a release, and are never edited:
// hack/record-release.sh COMMIT writes them, by running today's tests on that commit's source.
package compat

import (
	"embed"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

//go:embed testdata
var records embed.FS

var recordTo = flag.String("record", "", "write the promises to this `folder` instead of checking them")

// Recorded returns what the releases promised of a kind: "api" or "commands".
func Recorded(t testing.TB, kind string) (promises []string) {
	t.Helper()
	if *recordTo != "" {
		return nil
	}
	paths, err := fs.Glob(records, "testdata/*/"+kind+".txt")
	if len(paths) == 0 {
		t.Fatalf("no release has a record of its %s (%v)", kind, err)
	}
	for _, path := range paths {
		data, err := records.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		promises = append(promises, strings.Split(strings.TrimSpace(string(data)), "\n")...)
	}
	return promises
}

// Check fails the test for each recorded promise that is not among today's.
func Check(t testing.TB, kind string, today []string) {
	t.Helper()
	if *recordTo != "" {
		text := strings.Join(slices.Sorted(slices.Values(today)), "\n") + "\n"
		if err := os.WriteFile(filepath.Join(*recordTo, kind+".txt"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, problem := range broken(Recorded(t, kind), today) {
		t.Error(problem)
	}
}

func broken(released, today []string) (problems []string) {
	facts := map[string]string{}
	for _, promise := range today {
		subject, fact, _ := strings.Cut(promise, ": ")
		facts[subject] = fact
	}
	for _, promise := range released {
		subject, fact, _ := strings.Cut(promise, ": ")
		if now, found := facts[subject]; !found {
			problems = append(problems, subject+" is gone, and was released as "+fact)
		} else if now != fact {
			problems = append(problems, subject+" is "+now+", and was released as "+fact)
		}
	}
	return problems
}
