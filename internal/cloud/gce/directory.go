package gce

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"sync"
	"time"

	"golang.org/x/oauth2/google"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// directoryMemory covers one join: the worker's admission, and its two certificates.
const directoryMemory = 20 * time.Second

// directory confirms the machines of one cluster.
type directory struct {
	*client
	owner   mark
	account string
	// names finds a machine's pool in its name.
	names *regexp.Regexp
	// zones holds each pool's zone, and known the machines, or nil for those that there are not, by name.
	zones sync.Map
	known *cache.Expiring
}

// NewDirectory returns the directory that a master uses, with its own VM's access token.
func NewDirectory(ctx context.Context, config nodeconfig.NodeConfig, opts ...Option) (cloud.Directory, error) {
	// Every master looks at every request for a certificate.
	share := func(o *options) { o.sharers = config.Spec.Masters.Count }
	p, err := New(ctx, config.Spec, append([]Option{WithTokens(google.ComputeTokenSource("")), share}, opts...)...)
	if err != nil {
		return nil, err
	}
	d := &directory{
		client: p.client, owner: mark{Prefix: config.Spec.Prefix, ID: config.ClusterID}, account: config.Spec.GCE.Master.ServiceAccount,
		names: regexp.MustCompile("^" + regexp.QuoteMeta(config.Spec.Prefix) + "-(?:(master)(?:-[0-9a-f]{3})?|([-a-z0-9]+)-group-[-a-z0-9]+)$"),
		known: cache.NewExpiring(),
	}
	for _, pool := range config.Spec.AllPools() {
		d.zones.Store(pool.Name, pool.Zone)
	}
	return d, nil
}

// Machine implements cloud.Directory.
func (d *directory) Machine(ctx context.Context, name string) (cloud.Machine, error) {
	answer, remembered := d.known.Get(name)
	if match := d.names.FindStringSubmatch(name); !remembered && match != nil {
		vm, found, err := d.lookUp(ctx, match[1]+match[2], name)
		if errors.Is(err, cloud.ErrDenied) {
			return cloud.Machine{}, d.explainDenial(err)
		} else if err != nil {
			return cloud.Machine{}, err
		}
		if found && vm.mark() == d.owner {
			answer = vm.machine()
		}
		d.known.Set(name, answer, directoryMemory)
	}
	machine, ours := answer.(cloud.Machine)
	if !ours {
		return machine, fmt.Errorf("cluster %s has no machine %q: %w", d.owner.Prefix, name, fs.ErrNotExist)
	}
	return machine, nil
}

// lookUp searches all zones only for a pool that was added or moved after the directory was made. That call has a far
// smaller quota.
func (d *directory) lookUp(ctx context.Context, pool, name string) (object, bool, error) {
	if zone, known := d.zones.Load(pool); known {
		if vm, found, err := d.find(ctx, ref{d.project, fmt.Sprint("zones/", zone), instances, name}); found || err != nil {
			return vm, found, err
		}
	}
	namesakes, err := d.list(ctx, d.project, instances, "name eq "+name)
	for _, vm := range namesakes {
		if vm.Name == name && vm.mark() == d.owner {
			d.zones.Store(pool, vm.ref().place())
			return vm, true, nil
		}
	}
	return object{}, false, err
}

func (d *directory) explainDenial(err error) error {
	account := d.account
	if account == defaultAccount {
		account = "$(gcloud compute project-info describe --project=" + d.project + " --format='value(defaultServiceAccount)')"
	}
	return fmt.Errorf("%w: %s; the masters' service account needs a role: %s", cloud.ErrDenied, statementOf(err), grant(d.project, "serviceAccount:"+account, computeAdmin))
}
