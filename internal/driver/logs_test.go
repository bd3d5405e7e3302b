package driver

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLogsCannotWriteOutside(t *testing.T) {
	top := t.TempDir()
	dir, victim := filepath.Join(top, "logs"), filepath.Join(top, "victim")
	// Machines send only names and contents, so any link was there before.
	err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(victim, []byte("whole"), 0o600),
		os.Symlink(top, filepath.Join(dir, "machine")), os.Symlink("../victim", filepath.Join(dir, "soft.log")), os.Link(victim, filepath.Join(dir, "hard.log")))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"../victim", "a/../../new/log", victim, "machine/victim"} {
		if writeLog(dir, name, strings.NewReader("log")) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	for _, name := range []string{"soft.log", "hard.log", "new/twice.log", "new/twice.log"} {
		err := writeLog(dir, name, strings.NewReader("log"))
		if data, _ := os.ReadFile(filepath.Join(dir, name)); err != nil || string(data) != "log" {
			t.Errorf("%s holds %q: %v", name, data, err)
		}
	}
	entries, _ := os.ReadDir(top)
	if data, _ := os.ReadFile(victim); len(entries) != 2 || string(data) != "whole" {
		t.Errorf("beside the logs are %v, and the victim holds %q", entries, data)
	}
}
