package components

import (
	"context"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// Agent returns the kube-up that Obtain would give the machines.
func Agent(ctx context.Context, options Options) (cloud.Program, error) {
	f := newFetcher(options, options.machines())
	chosen, err := f.userPrograms(ctx)
	if err != nil {
		return cloud.Program{}, err
	}
	return f.cache.program(chosen[nodeconfig.Self]), nil
}
