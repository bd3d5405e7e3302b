package driver

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
)

// resolve asks the cache and the sources which version the spec's name for Kubernetes stands for.
func resolve(ctx context.Context, need Need) (string, error) {
	options, err := need.options()
	if err != nil {
		return "", err
	}
	return components.Resolve(ctx, options, need.Spec.Kubernetes)
}

// refuseUnknown makes a refusal of a version that cannot be had.
func refuseUnknown(err error) error {
	if unknown, ok := errors.AsType[*components.UnknownVersion](err); ok {
		return refusal("kubernetes", "%v", unknown)
	}
	return err
}

// fullVersion returns the spec's Kubernetes, with a name replaced by the version that it stands for today.
func (d *Driver) fullVersion(ctx context.Context, spec config.Spec) (string, error) {
	if _, isName := kubeversion.ParseName(spec.Kubernetes); !isName {
		return spec.Kubernetes, nil
	}
	kind, err := d.Describe(spec.Provider)
	if err != nil {
		return "", err
	}
	version, err := d.Resolve(ctx, Need{Provider: kind, Spec: spec})
	return version, refuseUnknown(err)
}

// chooseKubernetes puts a full version in place of a name, and says which.
func (d *Driver) chooseKubernetes(ctx context.Context, spec *config.Spec) (err error) {
	asked := spec.Kubernetes
	if spec.Kubernetes, err = d.fullVersion(ctx, *spec); err != nil || filepath.IsAbs(asked) {
		return err
	}
	// Some settings are checked against the version.
	if err := spec.Resolve(); err != nil {
		return err
	}
	switch asked {
	case spec.Kubernetes:
		progress.Notef(ctx, "Using Kubernetes %s", spec.Kubernetes)
	case kubeversion.Default:
		progress.Notef(ctx, "Using Kubernetes %s, the default here; --kubernetes chooses another", spec.Kubernetes)
	default:
		progress.Notef(ctx, "Using Kubernetes %s for %s", spec.Kubernetes, asked)
	}
	return nil
}

// KeptKubernetes returns a cluster's own setting for a name that it may have been made from, since what a name stands
// for moves. Anything else comes back as it is.
func KeptKubernetes(asked string, stored config.Spec) string {
	if name, isName := kubeversion.ParseName(asked); isName && (asked == kubeversion.Default || name.Covers(stored.Kubernetes)) {
		return stored.Kubernetes
	}
	return asked
}

// settleKubernetes gives the settings of a new cluster, or of a stored one, a full version or a path.
func (d *Driver) settleKubernetes(ctx context.Context, spec *config.Spec, stored *record) (err error) {
	if stored == nil {
		return d.chooseKubernetes(ctx, spec)
	}
	asked := spec.Kubernetes
	if spec.Kubernetes = KeptKubernetes(asked, stored.Spec); spec.Kubernetes == asked {
		spec.Kubernetes, err = d.fullVersion(ctx, *spec)
		return err
	}
	progress.Notef(ctx, "Cluster %s keeps Kubernetes %s; only kube-up upgrade changes it", spec.Name, stored.Release.Kubernetes)
	return spec.Resolve()
}

func warnOfEndOfLife(ctx context.Context, version string, exists bool) {
	if line := kubeversion.EndOfLife(version, exists, time.Now()); line != "" {
		progress.Warnf(ctx, "%s", line)
	}
}
