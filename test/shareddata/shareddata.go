// Package shareddata finds the outside data in ../shared, for the tests that carry the build tag shared.
package shareddata

import (
	"os"
	"path/filepath"
	"testing"
)

// Glob returns the absolute paths that match a pattern in the folder. With none, the test fails.
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	root, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
	}
	pattern = filepath.Join(root, "../shared", pattern)
	found, err := filepath.Glob(pattern)
	if len(found) == 0 {
		t.Fatalf("nothing matches %s (%v): make test-shared needs the folder shared beside the repository", pattern, err)
	}
	return found
}
