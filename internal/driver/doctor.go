package driver

import (
	"context"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Doctor checks whether the host, or the project, can take a cluster with the handle's spec.
func (c *Cluster) Doctor(ctx context.Context) ([]cloud.Finding, error) {
	w, err := c.want(ctx, c.spec, nil)
	if err != nil {
		return nil, err
	}
	return doctorOperation.on(ctx, c, doctorArgs{w.Spec, w.Files}, stream.IO{})
}

type doctorArgs struct {
	config.Spec
	Files map[string][]byte
}

var doctorOperation = define("doctor", inspects, func(s *session, ctx context.Context, args doctorArgs, _ stream.IO) ([]cloud.Finding, error) {
	if diagnoser, ok := s.provider.(cloud.Diagnoser); ok {
		return diagnoser.Diagnose(args.Spec), nil
	}
	if err := s.provider.Check(ctx, cloud.Plan{Spec: s.driver.inProjectOf(args.Spec, s.Spec), Files: args.Files}); err != nil {
		return []cloud.Finding{{Name: s.ground(), Detail: err.Error()}}, nil
	}
	return []cloud.Finding{{Name: s.ground(), Detail: s.project() + " can take the cluster", OK: true}}, nil
})
