package driver

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// Certificate says when one of a cluster's certificates expires.
type Certificate struct {
	// Machine is empty for the authorities and the administrator's certificate.
	Machine string    `json:"machine,omitempty"`
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// Certificates lists the authorities, the administrator's certificate and those of every running machine.
func (c *Cluster) Certificates(ctx context.Context) ([]Certificate, error) {
	return certificatesOperation.on(ctx, c, none{}, stream.IO{})
}

var certificatesOperation = define("certificates", reads, (*session).certificates)

func (s *session) certificates(ctx context.Context, _ none, _ stream.IO) (list []Certificate, err error) {
	pairs := map[string]pki.KeyPair{"admin": s.state.Admin}
	for name, pair := range s.state.Roots.Authorities {
		pairs[string(name)+"-ca"] = pair
	}
	for name, pair := range pairs {
		if cert, err := pair.Certificate(); err == nil {
			list = append(list, Certificate{Name: name, Expires: cert.NotAfter})
		}
	}
	if err := s.refreshMachines(ctx); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = s.onAgents(ctx, filter(s.machines, isRunning), func(machine cloud.Machine, agent *agentapi.Client) error {
		ctx, cancel := context.WithTimeout(ctx, s.patience())
		defer cancel()
		status, err := agent.Status(ctx, true)
		mu.Lock()
		defer mu.Unlock()
		for _, cert := range status.Certificates {
			list = append(list, Certificate{Machine: machine.Name, Name: cert.Name, Expires: cert.Expires})
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return nil, err
	} else if err != nil {
		progress.Warnf(ctx, "%v", err)
	}
	slices.SortFunc(list, func(a, b Certificate) int {
		return cmp.Or(cmp.Compare(a.Machine, b.Machine), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}

// RenewCertificates replaces every certificate but the authorities', restarts what uses them, and updates the
// user's kubeconfig.
func (c *Cluster) RenewCertificates(ctx context.Context) error {
	entry, err := renewOperation.on(ctx, c, c.kubeconfigs(), stream.IO{})
	if err != nil {
		return err
	}
	return c.publish(ctx, entry)
}

var renewOperation = define("renew", changes, func(s *session, ctx context.Context, paths []string, _ stream.IO) (adminEntry, error) {
	s.rememberKubeconfigs(paths)
	s.state.CertificateEpoch++
	s.state.Admin = pki.KeyPair{}
	s.beginRollOut()
	err := s.converge(ctx)
	return s.adminEntry(), err
})
