package gce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/kube-up/kube-up/internal/base/progress"
)

// ref names one Compute resource. Links are compared as refs, because their hosts and versions vary.
type ref struct {
	project string
	// scope is global, regions/REGION or zones/ZONE.
	scope string
	kind  kind
	name  string
}

const global = "global"

func parseRef(link string) ref {
	_, rest, _ := strings.Cut(link, "projects/")
	parts := strings.Split(rest, "/")
	if len(parts) < 4 {
		return ref{}
	}
	last := len(parts) - 1
	return ref{parts[0], path.Join(parts[1 : last-1]...), kind(parts[last-1]), parts[last]}
}

func (r ref) zonal() bool    { return strings.HasPrefix(r.scope, "zones/") }
func (r ref) regional() bool { return strings.HasPrefix(r.scope, "regions/") }
func (r ref) place() string  { return path.Base(r.scope) }
func (r ref) link() string   { return path.Join("projects", r.project, r.scope, string(r.kind), r.name) }
func (r ref) String() string { return path.Join(r.scope, string(r.kind), r.name) }

// object holds the fields that the provider reads, of a resource of any kind.
type object struct {
	ID, Name, SelfLink, Description string
	CreationTimestamp, Status       string
	Labels                          map[string]string
	LabelFingerprint, Network       string

	// Networks, subnetworks, routers and addresses.
	AutoCreateSubnetworks bool
	IPCidrRange, Address  string
	SecondaryIPRanges     []compute.SubnetworkSecondaryRange
	Nats                  []struct{}
	// Firewalls and routes.
	TargetTags, SourceRanges []string
	NextHopInstance          string
	// Instances.
	MachineType       string
	Metadata          compute.Metadata
	NetworkInterfaces []compute.NetworkInterface
	// Managed groups.
	InstanceTemplate              string
	TargetSize, TargetStoppedSize int
	// Load balancers.
	Instances              []string
	Backends               []compute.Backend
	Target, BackendService string
}

// UnmarshalJSON leaves Status empty where it is not a word, as in a group.
func (o *object) UnmarshalJSON(data []byte) error {
	type plain object
	fields := struct {
		*plain
		Status any
	}{plain: (*plain)(o)}
	err := json.Unmarshal(data, &fields)
	o.Status, _ = fields.Status.(string)
	return err
}

func (o object) ref() ref { return parseRef(o.SelfLink) }

// convert copies between two types that share a JSON form.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

func (c *client) get(ctx context.Context, r ref) (o object, err error) {
	reply, err := read(ctx, c, c.getCall(ctx, r))
	if err != nil {
		return o, fmt.Errorf("get %s: %w", r, err)
	}
	err = convert(reply, &o)
	return o, err
}

// find is get for a resource that may be absent.
func (c *client) find(ctx context.Context, r ref) (o object, found bool, err error) {
	if o, err = c.get(ctx, r); isNotFound(err) {
		return o, false, nil
	}
	return o, err == nil, err
}

// instanceFields leaves out the metadata, which would make a list of thousands of instances huge.
const instanceFields = "nextPageToken,items/*/instances(id,name,selfLink,description,creationTimestamp,status,labels,machineType,networkInterfaces)"

// list returns a project's resources of one kind, from all zones and regions. The filter may be empty.
func (c *client) list(ctx context.Context, project string, k kind, filter string) ([]object, error) {
	var opts []googleapi.CallOption
	if filter != "" {
		opts = append(opts, googleapi.QueryParameter("filter", filter))
	}
	if k == instances {
		opts = append(opts, googleapi.QueryParameter("fields", instanceFields))
	}
	var all []object
	var malformed error
	err := pages(ctx, c, c.listCall(ctx, project, k), func(reply any) (token string) {
		var items []object
		items, token, malformed = decodePage(reply, k)
		all = append(all, items...)
		return token
	}, opts...)
	if err = errors.Join(err, malformed); err != nil {
		return nil, fmt.Errorf("list the %s of project %s: %w", k, project, err)
	}
	return all, nil
}

// decodePage reads a plain list, or an aggregated one, whose items are grouped by scope.
func decodePage(reply any, k kind) (items []object, token string, err error) {
	var page struct {
		NextPageToken string
		Items         json.RawMessage
	}
	if err := convert(reply, &page); err != nil || len(page.Items) == 0 {
		return nil, page.NextPageToken, err
	}
	if page.Items[0] == '[' {
		err := json.Unmarshal(page.Items, &items)
		return items, page.NextPageToken, err
	}
	var scopes map[string]map[kind]json.RawMessage
	if err := json.Unmarshal(page.Items, &scopes); err != nil {
		return nil, "", err
	}
	for _, scope := range scopes {
		var some []object
		if list, ok := scope[k]; ok {
			if err := json.Unmarshal(list, &some); err != nil {
				return nil, "", err
			}
		}
		items = append(items, some...)
	}
	return items, page.NextPageToken, nil
}

// wanted is a resource that the cluster needs.
type wanted struct {
	ref
	body any
	// mark is what the body's description holds.
	mark mark
	// detail describes the resource in a dry run.
	detail string
}

// ensure finds or creates a resource. It refuses one that belongs to somebody else, unless clusters share it.
func (c *client) ensure(ctx context.Context, w wanted) (object, error) {
	o, found, err := c.find(ctx, w.ref)
	if err == nil && !found {
		progress.Detailf(ctx, "creating %s", w.ref)
		if err := c.mutate(ctx, c.insertCall(ctx, w.ref, w.body)); err != nil && !isConflict(err) {
			return o, fmt.Errorf("create %s: %w", w.ref, err)
		}
		o, err = c.get(ctx, w.ref)
	}
	if err != nil {
		return o, err
	}
	return o, w.mark.claim(o)
}

func (c *client) ensureAll(ctx context.Context, all ...wanted) error {
	return each(ctx, all, func(ctx context.Context, w wanted) error {
		_, err := c.ensure(ctx, w)
		return err
	})
}

// remove deletes a resource if it exists. What has just lost its last user may count as used a little longer.
func (c *client) remove(ctx context.Context, r ref) error {
	progress.Detailf(ctx, "deleting %s", r)
	err := c.retryWithin(ctx, attemptsIf(isInUse), func() error { return c.mutate(ctx, c.deleteCall(ctx, r)) })
	if err != nil && !isNotFound(err) {
		return fmt.Errorf("delete %s: %w", r, err)
	}
	return nil
}

// attemptsIf retries one sort of error only.
func attemptsIf(matches func(error) bool) func(error) int {
	return func(err error) int {
		if matches(err) {
			return attemptsTransient
		}
		return 1
	}
}
