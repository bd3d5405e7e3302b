//go:build extended || shared

package legacy

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

// ownVersion marks the tests' own build of Kubernetes, as that of a commit after the default release.
const ownVersion = "v1.35.0-alpha.1.7+0123456789abcd"

// scriptEnv is as bare as a harness leaves it. Without the provider, the scripts would turn to Google.
func scriptEnv(t *testing.T, variables ...string) *harness.Env {
	e := harness.NewEnv(t)
	e.Environ = slices.DeleteFunc(e.Environ, func(entry string) bool { return strings.HasPrefix(entry, "HOME=") })
	e.Environ = slices.Concat(e.Environ, []string{"KUBERNETES_PROVIDER=local", "USER=prow"}, variables)
	return e
}

func kubernetesPrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl"}
}

// ownBuild returns the cached Kubernetes programs, with ownVersion stamped in.
func ownBuild(t *testing.T) map[string][]byte {
	t.Helper()
	options, err := components.OptionsFromEnv(components.ForThisHost)
	if err != nil {
		t.Fatal(err)
	}
	set, err := components.Obtain(t.Context(), options, config.Default())
	if err != nil {
		t.Fatal(err)
	}
	programs := map[string][]byte{}
	for _, name := range kubernetesPrograms() {
		program, _ := set.Program(name)
		programs[name] = restamp(t, []byte(read(t, program.Path)), "v"+set.KubernetesVersion)
	}
	return programs
}

// restamp does what linking with another version would. The new text takes the place of a flag's help, and each
// string header that meant the old version points there.
func restamp(t *testing.T, program []byte, old string) []byte {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		t.Fatal(err)
	}
	constants := file.Section(".rodata")
	header := func(offset, length int) []byte {
		address := uint64(offset) - constants.Offset + constants.Addr
		return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, address), uint64(length))
	}
	spare := bytes.Index(program, []byte("Maximum number of seconds between log flushes"))
	copy(program[spare:], ownVersion)
	for rest := 0; ; rest++ {
		found := bytes.Index(program[rest:], []byte(old+"\x00"))
		if found < 0 {
			return program
		}
		rest += found
		from, to := header(rest, len(old)), header(spare, len(ownVersion))
		if at := bytes.Index(program, from); at >= 0 {
			copy(program[at:], to)
			// A position-independent program has the address in a relocation too.
			program = bytes.ReplaceAll(program, from[:8], to[:8])
		}
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeProgram(t *testing.T, e *harness.Env, name, content string) string {
	t.Helper()
	path := e.WriteFile(t, name, content)
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantText(t *testing.T, what, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %q; it ends:\n%s", what, want, text[max(0, len(text)-2000):])
		}
	}
}

func wantNoClusters(t *testing.T, e *harness.Env) {
	t.Helper()
	if left, _ := os.ReadDir(filepath.Join(e.Home, "clusters")); len(left) > 0 {
		t.Errorf("clusters are left: %v", left)
	}
}

// wantSteps compares junit_runner.xml with the steps' names, where ! follows those that failed.
func wantSteps(t *testing.T, artifacts, want string) {
	t.Helper()
	var suite struct {
		Cases []struct {
			Name    string `xml:"name,attr"`
			Failure string `xml:"failure"`
		} `xml:"testcase"`
	}
	report := read(t, artifacts, "junit_runner.xml")
	if err := xml.Unmarshal([]byte(report), &suite); err != nil {
		t.Fatal(err)
	}
	var steps []string
	for _, c := range suite.Cases {
		if c.Failure != "" {
			c.Name += "!"
		}
		steps = append(steps, c.Name)
	}
	if strings.Join(steps, " ") != want {
		t.Errorf("want the steps %s in\n%s", want, report)
	}
}

func metadata(t *testing.T, artifacts string) (values map[string]string) {
	t.Helper()
	if err := json.Unmarshal([]byte(read(t, artifacts, "metadata.json")), &values); err != nil {
		t.Fatal(err)
	}
	return values
}
