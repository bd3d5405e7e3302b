package elfhead_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/elfhead/elftest"
)

// Programs are rewritten at SearchPathOffset, so it must be right for any file.
func FuzzRead(f *testing.F) {
	f.Add(elftest.File(elfhead.Head{Interpreter: "/lib/ld.so", Needed: []string{"liba.so"}, SearchPath: "/opt/lib"}, ""))
	path := filepath.Join(f.TempDir(), "program")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if head, err := elfhead.Read(path); err == nil && !bytes.HasPrefix(data[head.SearchPathOffset:], []byte(head.SearchPath)) {
			t.Errorf("%q is not at %d", head.SearchPath, head.SearchPathOffset)
		}
	})
}
