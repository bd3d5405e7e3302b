package kubetest2

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/harness/testrun"
)

// Build has Kubernetes' Makefile build the servers for the machines, and for this host the programs that testers
// look for in the run's folder.
func Build(ctx context.Context, root, arch, runDir string) error {
	host := runtime.GOOS + "/" + runtime.GOARCH
	servers := "cmd/kube-apiserver cmd/kube-controller-manager cmd/kube-scheduler cmd/kube-proxy cmd/kubelet cmd/kubectl"
	clients := "cmd/kubectl test/e2e/e2e.test github.com/onsi/ginkgo/v2/ginkgo"
	for _, build := range [][2]string{{servers, "linux/" + arch}, {clients, host}} {
		command := testrun.Command{Args: []string{"make", "-C", root, "all", "WHAT=" + build[0], "KUBE_BUILD_PLATFORMS=" + build[1]}}
		if err := command.Run(ctx); err != nil {
			return err
		}
	}
	for target := range strings.FieldsSeq(clients) {
		name := filepath.Base(target)
		// A tester may write into these files, which through a link would change the tree.
		if err := files.CopyProgram(filepath.Join(root, "_output/local/bin", host, name), filepath.Join(runDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// whyNotBuild says why a tree cannot be built, or returns "".
func whyNotBuild(root string) string {
	const other = "cloud-provider-gcp"
	module, err := os.ReadFile(filepath.Join(root, "go.mod"))
	_, noMakefile := os.Stat(filepath.Join(root, "Makefile"))
	switch {
	case regexp.MustCompile(`(?m)^module\s+k8s\.io/` + other + `\s*$`).Match(module), err != nil && filepath.Base(root) == other:
		return root + " is " + other + ", and kube-up builds only Kubernetes: drop --build, and name your build's image in gce.cloudControllerManagerImage"
	case noMakefile != nil:
		return root + " has no Makefile: name a Kubernetes source tree"
	}
	return ""
}
