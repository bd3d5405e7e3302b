package cluster

import (
	"context"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Finding is the result of one check of the host or the project.
type Finding struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// OK is false if the cluster cannot work. A Finding that is OK and has a Remedy is a warning.
	OK bool `json:"ok"`
}

// Doctor checks whether the host, or the GCE project, can take a cluster with the handle's spec.
func (c *Cluster) Doctor(ctx context.Context) ([]Finding, error) {
	w, err := c.wanted(ctx, true)
	if err != nil {
		return nil, err
	}
	return doctorOperation.on(ctx, c, w.Spec, stream.IO{})
}

var doctorOperation = define("doctor", inspects, func(s *session, ctx context.Context, spec config.Spec, _ stream.IO) (findings []Finding, _ error) {
	if s.local == nil {
		finding := Finding{Name: "project", Detail: spec.GCE.Project + " can take the cluster", OK: true}
		if err := s.provider.Check(ctx, cloud.Plan{Spec: spec}); err != nil {
			finding = Finding{Name: "project", Detail: err.Error()}
		}
		return []Finding{finding}, nil
	}
	for _, finding := range s.local.Diagnose(spec) {
		findings = append(findings, Finding(finding))
	}
	return findings, nil
})

// Fetch puts the programs that the handle's spec needs into the cache, so that Up needs no network.
func (c *Cluster) Fetch(ctx context.Context) error {
	ctx = c.withOptions(ctx)
	w, err := c.wanted(ctx, false)
	if err == nil {
		_, err = obtain(ctx, w.Spec)
	}
	return err
}
