//go:build extended

package addons

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

const patience = 2 * time.Minute

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func startProgram(t *testing.T, programs components.Set, name string, args ...string) {
	t.Helper()
	program, _ := programs.Program(name)
	log, err := os.Create(filepath.Join(t.TempDir(), name+".log"))
	must(t, err)
	command := exec.Command(program.Path, args...)
	command.Stderr = log
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s ends with:\n%s", name, text[max(0, len(text)-1000):])
		}
	})
}

// startAPIServer runs a real etcd and kube-apiserver on loopback. No controller runs, so tests play their part.
func startAPIServer(t *testing.T) *rest.Config {
	t.Helper()
	options, err := components.OptionsFromEnv(components.ForThisHost)
	must(t, err)
	options.Extra = map[string]string{nodeconfig.Self: os.Args[0]} // No machine runs, so any program will do.
	programs, err := components.Obtain(t.Context(), options, config.Default())
	must(t, err)
	roots, err := pki.NewRoots(time.Now())
	must(t, err)
	serving, err := roots.Issue(pki.Identity{Authority: pki.Cluster, CommonName: "api", Server: true, DNSNames: []string{"api"}}, time.Now(), time.Hour)
	must(t, err)
	token := rand.Text()
	dir := writeFiles(t, t.TempDir(), map[string]string{
		"crt": serving.Cert, "key": serving.Key, "accounts": roots.ServiceAccountKey, "tokens": token + ",admin,admin,system:masters\n",
	})
	etcd, port := "http://127.0.0.1:"+freePort(t), freePort(t)
	startProgram(t, programs, "etcd", "--data-dir="+dir+"/etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcd,
		"--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:"+freePort(t))
	startProgram(t, programs, "kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16",
		"--tls-cert-file="+dir+"/crt", "--tls-private-key-file="+dir+"/key", "--token-auth-file="+dir+"/tokens",
		"--service-account-key-file="+dir+"/accounts", "--service-account-signing-key-file="+dir+"/accounts",
		"--service-account-issuer=test", "--authorization-mode=RBAC", "--allow-privileged")
	api := &rest.Config{
		Host: "https://127.0.0.1:" + port, BearerToken: token, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{ServerName: "api", CAData: []byte(roots.Authorities[pki.Cluster].Cert)},
	}
	client := kubernetes.NewForConfigOrDie(api)
	eventually(t, "the API server", func() error { return client.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })
	return api
}

// bench is one test's folder and manager.
type bench struct {
	*testing.T
	api      *rest.Config
	client   kubernetes.Interface
	dir      string
	revision string
	stop     func()
}

func newBench(t *testing.T, api *rest.Config) *bench {
	b := &bench{T: t, api: api, client: kubernetes.NewForConfigOrDie(api), dir: t.TempDir()}
	b.start("first")
	return b
}

func (b *bench) start(identity string) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		manager := Manager{Config: b.api, Dir: b.dir, Identity: identity, Log: slog.New(slog.NewTextHandler(b.Output(), nil))}
		if err := manager.Run(ctx); err != nil {
			b.Error(err)
		}
	})
	b.stop = func() { cancel(); running.Wait() }
	b.Cleanup(b.stop)
}

// writeUnfinished replaces the folder's content as an agent does, up to the revision.
func (b *bench) writeUnfinished(files map[string]string) {
	entries, err := os.ReadDir(b.dir)
	must(b.T, err)
	for _, entry := range entries { // The revision sorts first.
		must(b.T, os.RemoveAll(filepath.Join(b.dir, entry.Name())))
	}
	writeFiles(b.T, b.dir, files)
	b.revision = ""
}

func (b *bench) write(files map[string]string) {
	b.writeUnfinished(files)
	b.revision = time.Now().String()
	writeFiles(b.T, b.dir, map[string]string{".revision": b.revision})
}

// await waits until the status of the current revision passes a check.
func (b *bench) await(what string, check func([]AddonStatus) bool) {
	b.Helper()
	eventually(b.T, what, func() error {
		status, err := ReadStatus(b.Context(), b.client)
		if err == nil && (status.Revision != b.revision || !check(status.Addons)) {
			return fmt.Errorf("the status is %+v", status)
		}
		return err
	})
}

func (b *bench) awaitHealthy() {
	b.Helper()
	b.await("all addons", func(addons []AddonStatus) bool {
		return !slices.ContainsFunc(addons, func(addon AddonStatus) bool { return !addon.Healthy })
	})
}

// awaitAddon waits for a part of an addon's message, or with none for its health.
func (b *bench) awaitAddon(name, message string) {
	b.Helper()
	b.await(name+" "+message, func(addons []AddonStatus) bool {
		return slices.ContainsFunc(addons, func(addon AddonStatus) bool {
			return addon.Name == name && addon.Healthy == (message == "") && strings.Contains(addon.Message, message)
		})
	})
}

// get returns an object's JSON, or nothing if it is absent.
func (b *bench) get(path string) string {
	b.Helper()
	data, err := b.client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(b.Context())
	if apierrors.IsNotFound(err) {
		return ""
	}
	must(b.T, err)
	return string(data)
}

func (b *bench) expect(path string, present bool) {
	b.Helper()
	if found := b.get(path) != ""; found != present {
		b.Fatalf("%s: present is %v", path, found)
	}
}

func (b *bench) awaitText(path, text string) {
	b.Helper()
	eventually(b.T, text, func() error {
		if got := b.get(path); !strings.Contains(got, text) {
			return fmt.Errorf("%s is %q", path, got)
		}
		return nil
	})
}

// send acts as a user: POST takes YAML, and PATCH a merge patch.
func (b *bench) send(verb, path, body string) {
	b.Helper()
	contentType := "application/yaml"
	if verb == "PATCH" {
		contentType = "application/merge-patch+json"
	}
	must(b.T, b.client.Discovery().RESTClient().Verb(verb).AbsPath(path).SetHeader("Content-Type", contentType).Body([]byte(body)).Do(b.Context()).Error())
}
