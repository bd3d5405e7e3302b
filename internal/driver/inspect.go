package driver

import (
	"context"
	"path/filepath"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

type inspection struct {
	// NeedsPrograms is false when the settings are those of a cluster that has all it needs.
	NeedsPrograms bool
	// Stale is as in upResult.
	Stale bool
}

var inspectOperation = define("inspect", inspects, (*session).inspect)

// inspect refuses what the host, the project or the existing cluster cannot take, before the components are obtained.
func (s *session) inspect(ctx context.Context, w wanted, _ stream.IO) (inspection, error) {
	if s.isStale(w) {
		return inspection{Stale: true}, nil
	}
	found, plan := inspection{NeedsPrograms: true}, cloud.Plan{Spec: w.Spec, Files: w.Files}
	if s.state != nil && !s.halfRemoved() {
		if problems := specdiff.Refused(s.state.Spec, w.Spec); problems != nil {
			return found, problems
		}
		plan.ID = s.state.ID
		found.NeedsPrograms = !s.state.Usable || filepath.IsAbs(w.Spec.Kubernetes) || len(specdiff.Changes(s.state.Spec, w.Spec)) > 0
	}
	return found, s.run(ctx, step{"Check the " + s.ground(), func(ctx context.Context) error { return s.provider.Check(ctx, plan) }})
}

// ground names what the cluster stands on.
func (t *target) ground() string {
	if t.kind.Remote == nil {
		return "host"
	}
	return "project"
}
