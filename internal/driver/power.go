package driver

import (
	"context"

	"github.com/kube-up/kube-up/internal/wire/stream"
)

// Stop powers the machines off.
func (c *Cluster) Stop(ctx context.Context) error {
	_, err := stopOperation.on(ctx, c, none{}, stream.IO{})
	return err
}

var stopOperation = define("stop", changes, func(s *session, ctx context.Context, _ none, _ stream.IO) (none, error) {
	return none{}, s.run(ctx, step{"Stop the machines", s.provider.Stop})
})

// Start brings the cluster to its stored settings, and returns once it has been seen to be usable.
func (c *Cluster) Start(ctx context.Context) error {
	entry, err := startOperation.on(ctx, c, c.kubeconfigs(), stream.IO{})
	if err != nil {
		return err
	}
	return c.publish(ctx, entry)
}

var startOperation = define("start", changes, func(s *session, ctx context.Context, paths []string, _ stream.IO) (adminEntry, error) {
	s.rememberKubeconfigs(paths)
	err := s.converge(ctx)
	return s.adminEntry(), err
})
