package cluster

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/kubeconfig"
)

// Down removes all that the cluster owns, and its kubeconfig entry, and reports whether there was anything.
// It works by discovery, so it needs no record of how far Up got.
func (c *Cluster) Down(ctx context.Context) (found bool, err error) {
	ctx = c.withOptions(ctx)
	t, err := c.locate()
	if err != nil {
		return false, err
	}
	removed := removal{Owner: t.owner()}
	if !t.isLocal() || t.dir().Exists() {
		if removed, err = downOperation.on(ctx, c, none{}, stream.IO{}); err != nil {
			return removed.Found, err
		}
	}
	err = kubeconfig.Remove(ctx, c.options.Kubeconfig, removed.Owner)
	for _, path := range removed.Kubeconfigs {
		// Another user may have run Up.
		if other := kubeconfig.Remove(ctx, path, removed.Owner); !errors.Is(other, fs.ErrPermission) && !slices.Contains(c.kubeconfigs(), path) {
			err = errors.Join(err, other)
		}
	}
	return removed.Found, err
}

type removal struct {
	Found       bool
	Owner       string
	Kubeconfigs []string
}

var downOperation = define("down", creates, (*session).down)

func (s *session) down(ctx context.Context, _ none, _ stream.IO) (removed removal, err error) {
	removed.Owner = s.owner()
	if s.state != nil {
		removed.Kubeconfigs = s.state.Kubeconfigs
	}
	err = s.run(ctx, step{"Remove the cluster", func(ctx context.Context) (err error) {
		removed.Found, err = s.destroy(ctx)
		return err
	}})
	return removed, err
}

func (s *session) destroy(ctx context.Context) (found bool, err error) {
	existed := s.dir().Exists()
	// On a full disk there may be no room for the mark, and the removal matters more.
	_ = s.dir().Discard()
	if found, err = s.provider.Destroy(ctx); err != nil {
		return true, err
	}
	s.state, s.unreadable, s.kept = nil, nil, nil
	return found || existed, s.dir().Remove()
}

var stopOperation = define("stop", changes, func(s *session, ctx context.Context, _ none, _ stream.IO) (none, error) {
	return none{}, s.run(ctx, step{"Stop the machines", s.provider.Stop})
})

// Stop powers the machines off. Addresses, ports, objects and volumes are kept.
func (c *Cluster) Stop(ctx context.Context) error {
	_, err := stopOperation.on(ctx, c, none{}, stream.IO{})
	return err
}

var startOperation = define("start", changes, func(s *session, ctx context.Context, paths []string, _ stream.IO) (adminEntry, error) {
	s.rememberKubeconfigs(paths)
	err := s.converge(ctx)
	return s.adminEntry(), err
})

// Start brings the cluster back with its stored settings, after Stop, a fault or a reboot of the host, and returns
// once it has been seen to be usable. It renews the certificates that have expired or soon will.
func (c *Cluster) Start(ctx context.Context) error {
	entry, err := startOperation.on(ctx, c, c.kubeconfigs(), stream.IO{})
	if err != nil {
		return err
	}
	return c.publish(ctx, entry)
}
