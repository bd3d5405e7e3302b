package flagcheck

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// standIn stops at its first complaint, as the real programs do. Gate Child needs gate Parent.
const standIn = `#!/bin/sh
echo "$*" >>"$0.calls"
fail() { echo "Error: $1"; exit 1; }
for arg; do
  case $arg in
  --gone* | --typo*) fail "unknown flag: ${arg%%=*}" ;;
  --count=x) fail "not a number" ;;
  --feature-gates=Nope=*) fail "unrecognized feature gate: Nope" ;;
  --feature-gates=Child=true) child=1 ;;
  --feature-gates=Parent=true) parent=1 ;;
  --config=*) stop=1 ;;
  esac
  last=$arg
done
[ "$last" != --count ] || fail "flag needs an argument: --count"
[ -z "$child" ] || [ -n "$parent" ] || fail "Child depends on a disabled gate"
[ -z "$stop" ] || fail "no config file"
`

func program(t *testing.T, name, content string) cloud.Program {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	return cloud.Program{Program: nodeconfig.Program{Name: name, Version: "1.0.0", SHA256: name}, Path: path}
}

func calls(p cloud.Program) string {
	data, _ := os.ReadFile(p.Path + ".calls")
	return string(data)
}

func TestCheckNamesEveryRejectedFlag(t *testing.T) {
	for _, test := range []struct{ args, want string }{
		{"--v=2 --switch", ""},
		{"--gone=1 --v=2 --typo", "--gone=1 --typo"},
		{"--gone=1 --gone=2", "--gone=1 --gone=2"},
		{"--v=2 --count=x", "--count=x"},
		{"--count --v=2", "--count"},
		{"--feature-gates=Child=true,Nope=true,Parent=true,", "--feature-gates=Nope=true"},
		{"--feature-gates=Other=true,Child=true", "--feature-gates=Child=true"},
		{"--version=false stray -- -h", "-- --version=false -h stray"},
	} {
		var got []string
		for _, err := range checkArgs(t.Context(), t.TempDir(), program(t, "kubelet", standIn), strings.Fields(test.args)) {
			var rejection *Rejection
			if !errors.As(err, &rejection) {
				t.Fatalf("%s: %v", test.args, err)
			}
			got = append(got, rejection.Flag)
		}
		if slices.Sort(got); strings.Join(got, " ") != test.want {
			t.Errorf("%s: rejected %q, want %q", test.args, got, test.want)
		}
	}
}

func TestUsersFlagsCannotStartTheProgram(t *testing.T) {
	kubelet := program(t, "kubelet", standIn)
	checkArgs(t.Context(), t.TempDir(), kubelet, []string{"--version=false", "--config=/etc/real", "--v=2"})
	for call := range strings.Lines(calls(kubelet)) {
		parses := strings.HasPrefix(call, "--version") && !strings.Contains(call, "--version=")
		stops := strings.HasPrefix(call, "--config="+absent) && strings.Count(call, "--config") == 1
		if !parses && !stops {
			t.Errorf("ran kubelet %s", call)
		}
	}
}

func TestPassesAreRememberedByDigest(t *testing.T) {
	etcd, cacheDir := program(t, "etcd", standIn), t.TempDir()
	for i, want := range []int{1, 1, 2} {
		if i == 2 {
			etcd.SHA256 = "rebuilt"
		}
		errs := checkArgs(t.Context(), cacheDir, etcd, []string{"--v=2"})
		if got := strings.Count(calls(etcd), "\n"); len(errs) > 0 || got != want {
			t.Errorf("check %d: %d runs and errors %v, want %d runs", i, got, errs, want)
		}
	}
	for range 2 {
		if len(checkArgs(t.Context(), cacheDir, etcd, []string{"--gone=1"})) != 1 {
			t.Error("a rejection was forgotten")
		}
	}
}

func TestProgramThatCannotRunIsSkippedWithANote(t *testing.T) {
	for _, content := range []string{"\x7fELF for another machine", "#!/bin/sh\necho no libc; exit 127\n"} {
		notes := 0
		ctx := progress.WithListener(t.Context(), func(progress.Event) { notes++ })
		if errs := checkArgs(ctx, t.TempDir(), program(t, "etcd", content), []string{"--v=2"}); len(errs) > 0 || notes != 1 {
			t.Errorf("%q: errors %v and %d notes", content, errs, notes)
		}
	}
}

func TestSpec(t *testing.T) {
	programs := []cloud.Program{program(t, "kubelet", standIn), program(t, "kube-scheduler", standIn), program(t, nodeconfig.Self, standIn)}
	spec := config.Spec{Provider: config.ProviderLocal}
	if err := Spec(t.Context(), t.TempDir(), programs, spec); err != nil || calls(programs[0]) != "" {
		t.Errorf("with no flags: error %v, ran %q", err, calls(programs[0]))
	}
	spec.FeatureGates = map[string]bool{"Nope": true}
	spec.CloudControllerManager.Args = []string{"--gone", "1"}
	spec.Nodes.KubeletConfig = map[string]any{"featureGates": map[string]any{"Child": true}}
	spec.Pools = []config.Pool{{Name: "gpu", KubeletArgs: []string{"--typo"}}}
	want := `cloudControllerManager.args: cloud-controller-manager rejects --gone=1: unknown flag: --gone
featureGates: kube-scheduler 1.0.0 rejects --feature-gates=Nope=true: unrecognized feature gate: Nope
nodes.kubeletConfig.featureGates: kubelet 1.0.0 rejects --feature-gates=Child=true: Child depends on a disabled gate
pools[0].kubeletArgs: kubelet 1.0.0 rejects --typo: unknown flag: --typo`
	if err := Spec(t.Context(), t.TempDir(), programs, spec); err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func checkArgs(ctx context.Context, cacheDir string, program cloud.Program, args []string) []error {
	return check(ctx, cacheDir, program, probesOf(program.Name), split("", args))
}
