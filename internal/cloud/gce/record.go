package gce

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
)

// mark is the description of everything that kube-up makes. Most kinds of resource take no labels.
type mark struct {
	// Prefix identifies a cluster within its project, since its resources are named after it.
	Prefix string `json:"kube-up,omitempty"`
	ID     string `json:"id,omitempty"`
	// Shared marks a part of a network that belongs to no one cluster, and goes with the last that uses it.
	Shared bool   `json:"kube-up-shared,omitempty"`
	Pool   string `json:"pool,omitempty"`
	// Digest covers the settings of a firewall rule or an instance template.
	Digest string `json:"digest,omitempty"`
}

func (m mark) String() string { return encode(m) }

func (o object) mark() (m mark) {
	if json.Unmarshal([]byte(o.Description), &m) != nil {
		return mark{}
	}
	return m
}

// claim fails unless the cluster may use a resource that it found under the name it wanted.
func (m mark) claim(o object) error {
	switch theirs := o.mark(); {
	case m.Shared, theirs.Prefix == m.Prefix && theirs.ID == m.ID:
		return nil
	case theirs.Prefix == m.Prefix:
		return fmt.Errorf("%s belongs to an earlier cluster with the prefix %s: run `kube-up down` on it, or choose another name", o.ref(), m.Prefix)
	}
	return fmt.Errorf("%s exists and is not this cluster's: delete it, or choose another name or KUBE_GCE_INSTANCE_PREFIX", o.ref())
}

// encode marshals a value that cannot fail to marshal.
func encode(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func digest(value any) string {
	sum := sha256.Sum256([]byte(encode(value)))
	return hex.EncodeToString(sum[:8])
}

// controllerID is in the names of what the cloud-controller-manager shares between load balancers.
func controllerID(project, prefix string) string { return digest([]string{project, prefix}) }

// record is the first thing that a cluster gets and the last that it loses: it tells another computer where the
// rest is. It is the description of a health check that nothing uses, because that is global, free, depends on
// nothing, and is closed to workers, whose tokens have no Compute scope.
type record struct {
	Prefix      string `json:"kube-up"`
	Name        string `json:"name"`
	Region      string `json:"region"`
	Bucket      string `json:"bucket"`
	Network     string `json:"network"`
	KeepNetwork bool   `json:"keepNetwork,omitempty"`
	// Key seals the cluster's state, since workers can read the bucket.
	Key []byte `json:"key"`
}

const (
	recordSuffix = "-state"
	// defaultName is too common to stand for a cluster with another prefix.
	defaultName = "kubernetes"
)

func recordRef(project, prefix string) ref {
	return ref{project, global, healthChecks, prefix + recordSuffix}
}

func (o object) record() (r record, ok bool) {
	err := json.Unmarshal([]byte(o.Description), &r)
	return r, err == nil && len(r.Key) > 0
}

func (l *layout) record() wanted {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	r := recordRef(l.project, l.prefix)
	return wanted{r, &compute.HealthCheck{
		Name:           r.name,
		Description:    encode(record{l.prefix, l.spec.Name, l.region, l.bucket(), l.network.link(), l.spec.GCE.KeepNetwork, key}),
		Type:           "TCP",
		TcpHealthCheck: &compute.TCPHealthCheck{Port: 1},
	}, mark{Prefix: l.prefix}, "unused; records the cluster, and the key to its state"}
}

func (p *Provider) keepRecord(ctx context.Context, l *layout) (record, error) {
	o, err := p.ensure(ctx, l.record())
	if err != nil {
		return record{}, err
	}
	r, _ := o.record()
	p.remember(&r)
	return r, nil
}

func (p *Provider) remember(r *record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.found = r
}

// locate returns the cluster's record. If there is none, the result has a prefix and no key.
func (p *Provider) locate(ctx context.Context) (record, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.found != nil {
		return *p.found, nil
	}
	checks, err := p.list(ctx, p.project, healthChecks, "name eq .*"+recordSuffix)
	if err != nil {
		return record{}, err
	}
	prefix := cmp.Or(p.spec.Prefix, p.spec.Name)
	var namesakes []record
	for _, check := range checks {
		switch r, ok := check.record(); {
		case ok && r.Prefix == prefix:
			p.found = &r
			return r, nil
		case ok && r.Name == p.spec.Name && prefix == p.spec.Name:
			namesakes = append(namesakes, r)
		}
	}
	if len(namesakes) == 1 && p.spec.Name != defaultName {
		p.found = &namesakes[0]
		return namesakes[0], nil
	}
	for _, r := range namesakes {
		progress.Warnf(ctx, "project %s has another cluster named %s; to mean that one, set KUBE_GCE_INSTANCE_PREFIX=%s", p.project, r.Name, r.Prefix)
	}
	return record{Prefix: prefix}, nil
}
