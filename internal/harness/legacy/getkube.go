package legacy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/kube-up/kube-up/internal/base/archive"
	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
)

func (r *run) getKube(ctx context.Context, _ []string) error {
	tree, err := filepath.Abs("kubernetes")
	if err != nil {
		return err
	}
	read := r.reader()
	if !read.isSet("KUBERNETES_SKIP_DOWNLOAD") {
		if err := r.download(ctx, tree); err != nil {
			return err
		}
	}
	if read.isSet("KUBERNETES_SKIP_CREATE_CLUSTER") {
		return nil
	}
	// A marker may have moved on since the tree was made.
	if r.trees = []string{tree}; versionOf(tree) != "" {
		delete(r.variables, "KUBERNETES_RELEASE")
	}
	return r.up(ctx, nil)
}

// download makes the tree beside its place, so that a failure leaves an earlier one as it was.
func (r *run) download(ctx context.Context, tree string) error {
	loaded, _ := config.Load(r.sources)
	name := r.variables["KUBERNETES_RELEASE"]
	release, err := findRelease(ctx, loaded.Spec.Provider, cmp.Or(name, kubeversion.Default))
	if err != nil {
		return fmt.Errorf("KUBERNETES_RELEASE: %w", err)
	}
	if name == "" {
		progress.Warnf(ctx, "KUBERNETES_RELEASE is not set: using the default, Kubernetes %s", release.Version)
	}
	read := r.reader()
	if _, err := os.Lstat(tree); err == nil {
		switch held := versionOf(tree); {
		case held == "":
			return exitError{fmt.Errorf("%s exists, and is not a Kubernetes release: move it away", tree), exitNotARelease}
		case read.isSet("KUBERNETES_SKIP_CONFIRM"):
		case held == "v"+release.Version:
			progress.Notef(ctx, "%s holds Kubernetes %s already", tree, release.Version)
			return Install(tree, r.Binary)
		default:
			return fmt.Errorf("%s holds Kubernetes %s: move it away, or set KUBERNETES_SKIP_CONFIRM=y to replace it", tree, held)
		}
	}
	work, err := os.MkdirTemp(filepath.Dir(tree), ".get-kube-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	d := downloader{release: release, work: work, tree: filepath.Join(work, "kubernetes")}
	if err := d.fill(ctx, MachineArch(loaded.Spec), read.isSet("KUBERNETES_DOWNLOAD_TESTS")); err != nil {
		return err
	}
	if err := Install(d.tree, r.Binary); err != nil {
		return err
	}
	if err := files.RemoveTree(tree); err != nil {
		return err
	}
	progress.Notef(ctx, "Kubernetes %s is in %s", release.Version, tree)
	return os.Rename(d.tree, tree)
}

// downloader lays a release out as the bash did.
type downloader struct {
	release    components.Release
	work, tree string
}

func (d downloader) fill(ctx context.Context, arch string, withTests bool) error {
	if err := os.MkdirAll(filepath.Join(d.tree, "server"), 0o755); err != nil {
		return err
	}
	if d.release.Allowed() {
		if err := d.archives(ctx, arch, withTests); err != nil {
			return err
		}
	} else if withTests {
		return fmt.Errorf("KUBERNETES_DOWNLOAD_TESTS: only the source %s has the tests: add it to KUBE_UP_SOURCES", components.SourceOfficial)
	} else {
		progress.Notef(ctx, "KUBE_UP_SOURCES leaves out the release's archives: the tree gets only the scripts, which use the other sources")
	}
	return files.Write(filepath.Join(d.tree, "version"), []byte("v"+d.release.Version+"\n"), 0o644)
}

func (d downloader) archives(ctx context.Context, arch string, withTests bool) error {
	// Each archive holds a folder, kubernetes; those of programs hold kubernetes/KIND/bin.
	type part struct {
		name, into string
		strip      int
	}
	programs := func(kind, system, arch string) part {
		return part{fmt.Sprintf("kubernetes-%s-%s-%s.tar.gz", kind, system, arch), filepath.Join("platforms", system, arch), 3}
	}
	client := programs("client", runtime.GOOS, runtime.GOARCH)
	parts := []part{{"kubernetes.tar.gz", ".", 1}, client}
	if withTests {
		parts = slices.Compact(append(parts, part{"kubernetes-test-portable.tar.gz", ".", 1},
			programs("test", runtime.GOOS, runtime.GOARCH), programs("test", "linux", arch)))
	}
	for _, p := range parts {
		path := filepath.Join(d.work, p.name)
		if err := d.release.Save(ctx, p.name, path); err != nil {
			return err
		}
		if err := archive.Unpack(path, filepath.Join(d.tree, p.into), p.strip); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	root, err := os.OpenRoot(d.tree)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := cmp.Or(root.MkdirAll("client", 0o755), root.RemoveAll("client/bin"), root.Symlink(filepath.Join("..", client.into), "client/bin")); err != nil {
		return err
	}
	return d.release.Save(ctx, serverTarball(arch), filepath.Join(d.tree, "server", serverTarball(arch)))
}
