package elfhead_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/elfhead/elftest"
)

func TestRead(t *testing.T) {
	read := func(data []byte) (elfhead.Head, error) {
		path := filepath.Join(t.TempDir(), "program")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return elfhead.Read(path)
	}
	want := elfhead.Head{Arch: "arm64", Interpreter: "/lib/ld.so", Needed: []string{"liba.so", "libb.so"}, SearchPath: "/opt/lib"}
	data := elftest.File(want, "")
	got, err := read(data)
	want.SearchPathOffset = got.SearchPathOffset
	if err != nil || !reflect.DeepEqual(got, want) || string(data[got.SearchPathOffset:][:8]) != "/opt/lib" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := read([]byte("#!/bin/sh\n")); !errors.Is(err, elfhead.ErrNotELF) {
		t.Errorf("script: %v", err)
	}
	if _, err := read(data[:300]); err == nil || errors.Is(err, elfhead.ErrNotELF) {
		t.Errorf("truncated program: %v", err)
	}
}
