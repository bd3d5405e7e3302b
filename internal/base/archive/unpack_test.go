package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// unpackScript unpacks an archive with a member for each line: FILE, FOLDER/, SYMLINK -> TARGET or HARDLINK = TARGET.
// TOP stands for the folder that holds the target, and a file "victim" beside it. It fails the test if anything
// outside the target changed, or a link leads there.
func unpackScript(t *testing.T, script string) (target string, _ error) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	top := filepath.Join(base, "deep/top")
	if err := errors.Join(err, os.MkdirAll(top, 0o700)); err != nil {
		t.Fatal(err)
	}
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for line := range strings.SplitSeq(strings.ReplaceAll(script, "TOP", top), "\n") {
		header := tar.Header{Name: line, Mode: 0o755}
		if name, to, ok := strings.Cut(line, " -> "); ok {
			header = tar.Header{Name: name, Linkname: to, Typeflag: tar.TypeSymlink}
		} else if name, to, ok := strings.Cut(line, " = "); ok {
			header = tar.Header{Name: name, Linkname: to, Typeflag: tar.TypeLink}
		}
		_ = w.WriteHeader(&header)
	}
	file, victim, target := filepath.Join(top, "archive"), filepath.Join(top, "victim"), filepath.Join(top, "target")
	if err := errors.Join(w.Close(), os.WriteFile(file, data.Bytes(), 0o600), os.WriteFile(victim, []byte("whole"), 0o600)); err != nil {
		t.Fatal(err)
	}
	failure := Unpack(file, target, 0)

	entries, _ := os.ReadDir(top)
	if content, _ := os.ReadFile(victim); len(entries) != 3 || string(content) != "whole" {
		t.Errorf("beside the target are %v, and the victim holds %q", entries, content)
	}
	victimInfo, _ := os.Stat(victim)
	_ = filepath.WalkDir(target, func(path string, _ fs.DirEntry, _ error) error {
		resolved, err := filepath.EvalSymlinks(path)
		if info, _ := os.Stat(path); err == nil && (!strings.HasPrefix(resolved+"/", target+"/") || os.SameFile(info, victimInfo)) {
			t.Errorf("%s leads outside", path)
		}
		return nil
	})
	return target, failure
}

var escapes = map[string]string{
	"dots":                          "../victim",
	"dots in the middle":            "a/../../new",
	"a folder":                      "../new/",
	"an absolute link":              "link -> TOP\nlink/victim",
	"a relative link":               "link -> ../victim\nlink",
	"a link that nothing uses":      "a/link -> ../..",
	"a link below a link":           "a/\na/b -> ..\na/b/link -> ..",
	"a link outside":                "../new -> target",
	"a hard link":                   "link = ../victim\nlink",
	"an absolute hard link":         "link = TOP/victim\nlink",
	"a hard link that moves a link": "a/link -> ..\nmoved = a/link",
}

func TestUnpackRefusesEscapes(t *testing.T) {
	for name, script := range escapes {
		t.Run(name, func(t *testing.T) {
			if _, err := unpackScript(t, script); err == nil {
				t.Error("it was accepted")
			}
		})
	}
}

func TestUnpackKeepsWhatStaysInside(t *testing.T) {
	target, err := unpackScript(t, "a/b/file\nTOP/victim\na/up -> ../a/b\nhard = a/up/file\nhere -> .\ntwisted -> here/here/../../a")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a/up/file", "hard", "twisted/b/file", filepath.Dir(target) + "/victim"} {
		if info, err := os.Stat(filepath.Join(target, name)); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s is missing or not executable: %v", name, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	for _, script := range escapes {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		// Even a broken Unpack must not reach beyond the test's folder.
		if strings.Count(script, "..") <= 2 && !strings.Contains("\n"+script, "\n/") && !strings.Contains(script, " /") {
			_, _ = unpackScript(t, script)
		}
	})
}
