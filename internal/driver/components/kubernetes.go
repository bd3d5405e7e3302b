package components

import (
	"context"
	"fmt"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
)

func serverPrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubelet"}
}

func kubernetes(version string, p platform, releaseURL string) component {
	c := component{name: "kubernetes", version: version, programs: append(serverPrograms(), "kubectl"), optional: []string{"kube-log-runner"}}
	if isOwnServer(releaseURL) {
		c.ownServer = releaseURL
	} else {
		c.condaPackage, c.build = onConda(version, "kubernetes-server"), kubernetesBuild(version, c.all(), 900)
	}
	if releaseURL != "" || isCIBuild(version) {
		c.setArchive("kubernetes-server-"+p.String()+".tar.gz", releaseURL)
		return c
	}
	for _, program := range c.all() {
		c.downloads = append(c.downloads, kubernetesDownload(program, version, p))
	}
	return c
}

// setArchive has the component come from one of its version's archives.
func (c *component) setArchive(name, releaseURL string) {
	at := func(releaseURL string) []download {
		url := archiveFolder(releaseURL, c.version) + "/" + name
		return []download{{url: url, sumURL: url + ".sha512", sumOptional: c.ownServer != ""}}
	}
	if c.downloads = at(releaseURL); releaseURL == "" && isCIBuild(c.version) {
		// A version does not say whether it is that of a fast build.
		c.elsewhere = at(kubernetesDownloads + "/ci/fast")
	}
}

func kubernetesDownload(program, version string, p platform) download {
	url := "https://dl.k8s.io/release/v" + version + "/bin/" + p.os + "/" + p.arch + "/" + program
	return download{url: url, sumURL: url + ".sha256", program: program}
}

func kubectl(version string, p platform) component {
	programs := []string{"kubectl"}
	return component{
		name: "kubectl", version: version, programs: programs, downloads: []download{kubernetesDownload("kubectl", version, p)},
		condaPackage: onConda(version, "kubernetes-client"), build: kubernetesBuild(version, programs, 120),
	}
}

// onConda returns a package's name, or "" for a release that conda-forge is known to lack.
func onConda(version, name string) string {
	if pin, pinned := kubeversion.PinOf(version); pinned && !pin.OnConda {
		return ""
	}
	return name
}

// kubernetesBuild compiles programs of a pinned release, with the tags and stamps that Kubernetes' own build gives
// them. Other releases have no recipe, and get nil.
func kubernetesBuild(version string, programs []string, cpuSeconds int) *build {
	pin, pinned := kubeversion.PinOf(version)
	if !pinned {
		return nil
	}
	b := &build{recipe: fmt.Sprintf("kubernetes-1.%d", pin.Minor()), tags: "selinux,notest,grpcnotrace", cpuSeconds: cpuSeconds, lastResort: true, inlined: true}
	for _, program := range programs {
		b.packages = append(b.packages, kubernetesPackage(program))
	}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		// A module's archive names no commit.
		b.stamps = append(b.stamps, pkg+".gitVersion=v"+version, pkg+".gitMajor=1", fmt.Sprintf("%s.gitMinor=%d", pkg, pin.Minor()),
			pkg+".gitCommit=", pkg+".gitTreeState=archive")
	}
	return b
}

func kubernetesPackage(program string) string {
	switch program {
	case "kube-log-runner":
		return "k8s.io/component-base/logs/kube-log-runner"
	case e2eProgram:
		return "k8s.io/kubernetes/test/e2e.test"
	case ginkgoProgram:
		return "github.com/onsi/ginkgo/v2/ginkgo"
	}
	return "k8s.io/kubernetes/cmd/" + program
}

// checkStamp proves that a compiled API server reports its version: the linker ignores a stamp that names nothing.
func checkStamp(ctx context.Context, path, want string, p platform) error {
	got, err := stampedVersion(ctx, path, p == host())
	if err != nil || got != want {
		return fmt.Errorf("the compiled kube-apiserver reports the version %q, not %s", got, want)
	}
	return nil
}
