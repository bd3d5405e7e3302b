//go:build extended && linux

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

const readyNode = "kubernetes-master condition met"

func checkout(t *testing.T) string {
	dir, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// shell runs a script in the Env's folder.
func shell(t *testing.T, e *harness.Env, script string, args ...string) harness.Result {
	t.Helper()
	return e.RunProgram(t, nil, "sh", append([]string{"-ec", script, "sh"}, args...)...).Expect(t, 0)
}

// newEnv lets git read a checkout that is not root's.
func newEnv(t *testing.T) *harness.Env {
	e := harness.NewEnv(t)
	e.Environ = append(e.Environ, "CGO_ENABLED=0", "GIT_CONFIG_GLOBAL="+e.WriteFile(t, "gitconfig", "[safe]\ndirectory = *\n"))
	return e
}

func TestDebianPackageWithNoNetwork(t *testing.T) {
	t.Parallel()
	e, deb := newEnv(t), "dist/kube-up_1.2.3-rc.1_"+runtime.GOARCH+".deb"
	shell(t, e, `VERSION=v1.2.3-rc.1 DIST=$PWD/dist "$1/hack/release.sh" "deb-$2" && cd dist && sha256sum --check SHA256SUMS`, checkout(t), runtime.GOARCH)
	shell(t, e, `dpkg-deb --field "$1"`, deb).Expect(t, 0, "Version: 1.2.3~rc.1", "Depends: ca-certificates, iptables, nftables")
	// The folder is a root with no other package in it.
	shell(t, e, `mkdir -p root/var/lib/dpkg && dpkg --root="$PWD/root" --log=dpkg.log --force-depends --install "$1"
		cd root/usr/share && ls bash-completion/completions/kube-up zsh/*/_kube-up fish/*/kube-up.fish`, deb)
	bin := filepath.Join(e.Dir, "root/usr/bin")
	e.Binary = filepath.Join(bin, "kube-up")
	e.Must(t, "version").Expect(t, 0, "kube-up v1.2.3-rc.1 ")

	e.CopyCache(t)
	// PATH has no compiler and no conda client, and HOME none of their caches.
	for _, name := range []string{"nft", "iptables", "modprobe", "systemd-run"} {
		if path, err := exec.LookPath(name); err == nil {
			if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	const offline = `ip link set lo up; export PATH="$1" HOME="$PWD/nobody"; unset GOPATH GOCACHE GOMODCACHE
		kube-up up --nodes 0; kube-up kubectl -- wait --for condition=Ready nodes --all; kube-down`
	e.RunProgram(t, nil, "unshare", "--net", "sh", "-ec", offline, "sh", bin).Expect(t, 0, readyNode, "Cluster kubernetes is removed")
}

func TestGoInstall(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	shell(t, e, `git clone --quiet --depth 1 "file://$1" clone && GOBIN=$PWD/bin go -C clone install ./cmd/kube-up && rm -r clone`, checkout(t))
	e.Binary = filepath.Join(e.Dir, "bin/kube-up")
	if version := e.Must(t, "version").Stdout; strings.HasPrefix(version, "kube-up  ") {
		t.Errorf("the version is missing: %s", version)
	}
	e.Up(t, "kubernetes", "--nodes=0").Kubectl(t, "wait", "--for=condition=Ready", "nodes", "--all").Expect(t, 0, readyNode)
}
