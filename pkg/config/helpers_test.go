package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t testing.TB, sources Sources) Loaded {
	t.Helper()
	loaded, err := Load(sources)
	must(t, err)
	return loaded
}

func problemsOf(t testing.TB, sources Sources) Problems {
	t.Helper()
	_, err := Load(sources)
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("want Problems, got %v", err)
	}
	return problems
}

// lines splits a test's settings at semicolons.
func lines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, ";"), func(s string) bool { return s == "" })
}

func mentions(list []string, text string) int {
	count := 0
	for _, line := range list {
		if strings.Contains(line, text) {
			count++
		}
	}
	return count
}
