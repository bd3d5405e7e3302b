// Package gce is the provider for Google Compute Engine.
package gce

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// Provider makes one cluster in a Google Cloud project.
type Provider struct {
	*client
	spec config.Spec
	// keyless holds the ids of the machines that were lately found to have published no key.
	keyless *cache.Expiring

	// mu guards found, which caches the cluster's record.
	mu    sync.Mutex
	found *record
}

// An Option changes how a Provider reaches Google.
type Option func(*options)

type options struct {
	gcloud    bool
	tokens    oauth2.TokenSource
	transport http.RoundTripper
	pause     time.Duration
	// sharers is how many programs make the same calls at once.
	sharers int
}

// WithGcloud says whether to prefer gcloud's active account and project, where gcloud is installed.
func WithGcloud(use bool) Option { return func(o *options) { o.gcloud = use } }

// WithTokens supplies the access tokens, so that no credentials are looked for.
func WithTokens(tokens oauth2.TokenSource) Option { return func(o *options) { o.tokens = tokens } }

// WithTransport sends all requests through transport.
func WithTransport(transport http.RoundTripper) Option {
	return func(o *options) { o.transport = transport }
}

// WithPause sets the first pause between two attempts or polls. Later ones are multiples of it.
func WithPause(pause time.Duration) Option { return func(o *options) { o.pause = pause } }

// New returns the provider of the cluster that spec describes. An existing cluster needs only its name or
// prefix, and its project: the rest is discovered.
func New(ctx context.Context, spec config.Spec, opts ...Option) (*Provider, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	var err error
	if spec.GCE.Project == "" {
		if spec.GCE.Project, err = DefaultProject(ctx, o.gcloud); err != nil {
			return nil, err
		}
	}
	if o.tokens == nil {
		if o.tokens, err = findTokens(ctx, o.gcloud); err != nil {
			return nil, err
		}
	}
	c, err := newClient(ctx, spec.GCE, o)
	if err != nil {
		return nil, err
	}
	return &Provider{client: c, spec: spec, keyless: cache.NewExpiring()}, nil
}

// Prepare implements cloud.Provider.
func (p *Provider) Prepare(ctx context.Context, plan cloud.Plan) (cloud.Network, error) {
	l, err := p.layout(ctx, plan)
	if err != nil {
		return cloud.Network{}, err
	}
	if err := checkPrograms(l); err != nil {
		return cloud.Network{}, err
	}
	r, err := p.keepRecord(ctx, l)
	if err != nil {
		return cloud.Network{}, err
	}
	decided := nodeconfig.Cloud{
		APIURL:          p.computeURL,
		IdentityKeysURL: l.identityKeysURL(),
		ProgramsURL:     l.programsURL(),
		ControllerID:    controllerID(l.project, l.prefix),
	}
	err = together(ctx,
		func(ctx context.Context) error { return p.stagePrograms(ctx, l, r) },
		func(ctx context.Context) (err error) {
			decided.ExternalEndpoint, err = p.reserve(ctx, l.externalAddress())
			return err
		},
		func(ctx context.Context) error { return p.prepareNetwork(ctx, l, &decided) },
	)
	if err != nil {
		return cloud.Network{}, err
	}
	return cloud.Network{Cloud: decided, Server: "https://" + decided.ExternalEndpoint.String()}, nil
}

// Ensure implements cloud.Provider.
func (p *Provider) Ensure(ctx context.Context, plan cloud.Plan, metadata map[string][]byte) error {
	l, err := p.layout(ctx, plan)
	if err != nil {
		return err
	}
	pools := l.spec.AllPools()
	var problems []error
	for _, pool := range pools {
		problems = append(problems, checkMetadata(pool.Name, l.metadata(pool, metadata[pool.Name])))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return each(ctx, pools, func(ctx context.Context, pool config.Pool) error {
		if pool.Name == config.MasterPool {
			return p.ensureMasters(ctx, l, metadata[pool.Name])
		}
		return p.ensurePool(ctx, l, pool, metadata[pool.Name])
	})
}
