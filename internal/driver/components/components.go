// Package components obtains the programs that machines run, and keeps them in a content-addressed cache.
package components

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// Set is all that a cluster's machines run.
type Set struct {
	// KubernetesVersion has no leading v.
	KubernetesVersion string
	// Programs are sorted by name.
	Programs []cloud.Program
}

// Program finds a program by name.
func (s Set) Program(name string) (cloud.Program, bool) {
	i := slices.IndexFunc(s.Programs, func(p cloud.Program) bool { return p.Name == name })
	if i < 0 {
		return cloud.Program{}, false
	}
	return s.Programs[i], true
}

// Obtain returns the programs that spec needs, fetching those that the cache lacks.
func Obtain(ctx context.Context, options Options, spec config.Spec) (Set, error) {
	f := newFetcher(options, options.machines())
	// The user's files come first, since their mistakes should not wait for a compile.
	chosen, err := f.userPrograms(ctx)
	if err != nil {
		return Set{}, err
	}
	wanted := runtimeComponents(spec, f.platform.arch)
	var set Set
	if filepath.IsAbs(spec.Kubernetes) {
		own := f.cache.kept(options.OwnBuild)
		if set.KubernetesVersion = options.OwnBuild.KubernetesVersion; own == nil {
			if own, err = f.ownKubernetes(ctx, spec.Kubernetes); err != nil {
				return Set{}, fmt.Errorf("kubernetes: %w", err)
			}
			set.KubernetesVersion = own[0].Version
		}
		chosen.add(own)
		wanted = append(wanted, kubectl(kubeversion.Baseline(), f.platform))
	} else {
		if set.KubernetesVersion, err = parseVersion(spec.Kubernetes); err != nil {
			return Set{}, fmt.Errorf("kubernetes: %w, nor the absolute path of a build", err)
		}
		release := kubernetes(set.KubernetesVersion, f.platform, options.ReleaseURL)
		if !chosen.covers(release) {
			blobs, err := f.obtainDoubtful(ctx, release)
			if err != nil {
				return Set{}, err
			}
			chosen.add(blobs)
		}
		wanted = append(wanted, release)
	}
	for i, batch := range [][]component{wanted, {logRunner()}} {
		blobs, err := f.obtain(ctx, slices.DeleteFunc(batch, chosen.covers))
		if err != nil {
			return Set{}, err
		}
		chosen.add(blobs)
		if i == 0 {
			f.dropUnfitLogRunner(chosen)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		set.Programs = append(set.Programs, f.cache.program(chosen[name]))
	}
	return set, nil
}

// dropUnfitLogRunner has one compiled in place of conda-forge's, which is linked dynamically.
func (f *fetcher) dropUnfitLogRunner(chosen selection) {
	name := logRunner().name
	if head, err := elfhead.Read(f.cache.program(chosen[name]).Path); err == nil && head.Interpreter != "" && f.options.StaticLogRunner && f.options.Extra[name] == "" {
		delete(chosen, name)
	}
}

// selection holds the first blob that was offered for each program name.
type selection map[string]blob

func (s selection) add(blobs []blob) {
	for _, b := range blobs {
		if _, taken := s[b.Name]; !taken {
			s[b.Name] = b
		}
	}
}

func (s selection) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := s[name]; return ok })
}

func (s selection) covers(c component) bool { return len(s.missing(c.programs)) == 0 }

func selectionOf(blobs []blob) selection {
	s := selection{}
	s.add(blobs)
	return s
}

// userPrograms stores the extra programs and kube-up itself.
func (f *fetcher) userPrograms(ctx context.Context) (selection, error) {
	chosen := selection{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(f.options.Extra)) {
		b, err := f.userFile(ctx, nodeconfig.Program{Name: name, Version: "custom"}, f.options.Extra[name])
		if err != nil {
			errs = append(errs, fmt.Errorf("KUBE_UP_EXTRA_PROGRAMS: %s: %w", name, err))
		}
		chosen[name] = b
	}
	if _, replaced := chosen[nodeconfig.Self]; !replaced {
		agent, err := findAgent(f.platform)
		if err == nil {
			chosen[nodeconfig.Self], err = f.userFile(ctx, nodeconfig.Program{Name: nodeconfig.Self, Version: agent.version}, agent.path)
		}
		errs = append(errs, err)
	}
	return chosen, errors.Join(errs...)
}

func parseVersion(text string) (string, error) {
	parsed, err := version.ParseSemantic(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a version such as %s", text, kubeversion.Baseline())
	}
	return parsed.String(), nil
}

// Kubectl returns the path of a kubectl that runs on this host, for a cluster of the given version.
func Kubectl(ctx context.Context, options Options, version string) (string, error) {
	version, err := parseVersion(version)
	if err != nil {
		return "", err
	}
	f := newFetcher(options, host())
	// A server's programs include a kubectl, so a local cluster's is usually here already.
	for _, name := range []string{"kubernetes", ownKubectl} {
		found, _ := f.cache.lookup(f.key(component{name: name, version: version}))
		if b, ok := selectionOf(found.Blobs)["kubectl"]; ok {
			return f.cache.program(b).Path, nil
		}
	}
	spare := kubeversion.Baseline()
	if isCIBuild(version) {
		// Only tagged commits are published.
		version = spare
	}
	blobs, err := f.obtain(ctx, []component{kubectl(version, f.platform)})
	if err != nil && version != spare && !fatal(ctx, err) {
		progress.Warnf(ctx, "no source has kubectl %s for %s; using %s", version, f.platform, spare)
		return Kubectl(ctx, options, spare)
	}
	if err != nil {
		return "", err
	}
	return f.cache.program(selectionOf(blobs)["kubectl"]).Path, nil
}
