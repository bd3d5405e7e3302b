package components

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// The settings come from a real build, since how Go records its flags is no promise of Go's.
func TestProgramsAreCompiledAsKubeUpWas(t *testing.T) {
	dir := t.TempDir()
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "program")
	if err := os.WriteFile(source, []byte("package main\nfunc main() {}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	compile := exec.Command("go", "build", "-o", program, source)
	compile.Env = append(os.Environ(), "GOFLAGS="+quickFlags)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	if flags := (&build{}).gcflags(info.Settings); !slices.Contains(flags, "-gcflags=all=-c=1 -dwarf=false -l") {
		t.Errorf("after make build, programs get %q", flags)
	}
	if flags := (&build{inlined: true}).gcflags(info.Settings); !slices.Equal(flags, []string{"-gcflags=all=-c=1 -dwarf=false"}) {
		t.Errorf("after make build, Kubernetes gets %q", flags)
	}
	if flags := (&build{}).gcflags(nil); flags != nil {
		t.Errorf("after a plain go build, programs get %q", flags)
	}
}
