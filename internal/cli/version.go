package cli

import (
	"context"
	"errors"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/pkg/config"
)

const kubernetesUsage = "Kubernetes `version`, such as 1.37, 1.37.2, stable or ci/latest, or a directory or server tarball of your own build"

// defaultKubernetes is what up would choose for a local cluster, as far as can be told with no network.
func defaultKubernetes() string {
	options, err := components.OptionsFromEnv(components.ForThisHost)
	if err != nil {
		// The commands that obtain programs report it.
		return config.Default().Kubernetes
	}
	return components.LikelyDefault(options)
}

// withFullVersion replaces a name for Kubernetes, for a command that makes no cluster. Only a marker needs the network.
func withFullVersion(ctx context.Context, spec config.Spec) (config.Spec, error) {
	if _, isName := kubeversion.ParseName(spec.Kubernetes); !isName {
		return spec, nil
	}
	options, err := components.OptionsFromEnv(spec.Provider == config.ProviderLocal)
	if err != nil {
		return spec, usagef("%w", err)
	}
	if options.Arch = legacy.MachineArch(spec); spec.Kubernetes == kubeversion.Default {
		spec.Kubernetes = components.LikelyDefault(options)
	} else if spec.Kubernetes, err = components.Resolve(ctx, options, spec.Kubernetes); err != nil {
		if _, unknown := errors.AsType[*components.UnknownVersion](err); unknown {
			err = usagef("kubernetes: %w", err)
		}
		return spec, err
	}
	return spec, spec.Resolve()
}
