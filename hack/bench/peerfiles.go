//go:build linux

package main

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/node/image"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

//go:embed peer
var peerFiles embed.FS

// newPeer fills a folder with what the peer's machines mount: kube-up's own programs, kubeadm, and the images that
// kubeadm expects, made from those programs.
func newPeer(ctx context.Context, dir, kubeUp string) (*peer, error) {
	p := &peer{dir: dir}
	settings, err := fs.Sub(peerFiles, "peer")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(p.sharedDir(), settings); err != nil {
		return nil, err
	}
	programs, err := peerPrograms(ctx, kubeUp)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(p.binDir(), 0o755); err != nil {
		return nil, err
	}
	for name, source := range programs {
		if err := exec.CommandContext(ctx, "cp", "--dereference", source, filepath.Join(p.binDir(), name)).Run(); err != nil {
			return nil, err
		}
	}
	nft, err := vpc.FindProgram("nft")
	if err != nil {
		return nil, err
	}
	for name, contents := range peerImages(programs, nft) {
		contents.LibrariesFor = slices.Collect(maps.Values(contents.Programs))
		err := files.WriteWith(filepath.Join(p.sharedDir(), name+".tar"), 0o644, func(w io.Writer) error { return image.Write(w, contents) })
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

func peerPrograms(ctx context.Context, kubeUp string) (map[string]string, error) {
	options, err := components.OptionsFromEnv(components.ForThisHost)
	if err != nil {
		return nil, err
	}
	options.Extra = map[string]string{nodeconfig.Self: kubeUp}
	set, err := components.Obtain(ctx, options, config.Default())
	if err != nil {
		return nil, err
	}
	programs := map[string]string{}
	for _, program := range set.Programs {
		programs[program.Name] = program.Path
	}
	programs["kubeadm"], err = exec.LookPath("kubeadm")
	return programs, err
}

// peerImages has the names that kubeadm 1.34.3 asks for.
func peerImages(programs map[string]string, nft string) map[string]image.Contents {
	images := map[string]image.Contents{"pause": {Name: "registry.k8s.io/pause:3.10.1", EntryPoint: "/pause"}}
	for name, tag := range map[string]string{
		"kube-apiserver": "kube-apiserver:v1.34.3", "kube-controller-manager": "kube-controller-manager:v1.34.3",
		"kube-scheduler": "kube-scheduler:v1.34.3", "kube-proxy": "kube-proxy:v1.34.3",
		"etcd": "etcd:3.6.5-0", "coredns": "coredns/coredns:v1.12.1",
	} {
		path := "/usr/local/bin/" + name
		images[name] = image.Contents{Name: "registry.k8s.io/" + tag, EntryPoint: path, Programs: map[string]string{path: programs[name]}}
	}
	images["kube-proxy"].Programs["/usr/sbin/nft"] = nft
	return images
}
