package driver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

// Change is one thing that Up would do.
type Change struct {
	// Action is create, change or remove.
	Action string `json:"action"`
	// Kind is setting, addon, or a kind of resource.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Changes says what UpWith would do. It changes nothing and contacts no cloud: for a remote cluster it goes by this
// computer's copy of the state.
func (c *Cluster) Changes(ctx context.Context, edit Edit) ([]Change, error) {
	changes, _, err := c.ChangesAndBill(ctx, edit)
	return changes, err
}

// ChangesAndBill is Changes, with all that the cluster would then cost money for.
func (c *Cluster) ChangesAndBill(ctx context.Context, edit Edit) (changes []Change, bill []cloud.Charge, err error) {
	t, err := c.locate()
	if err != nil {
		return nil, nil, err
	}
	stored, err := recordOrNil(t.storedHere(ctx))
	if err != nil {
		return nil, nil, err
	}
	w, _, err := c.wantEdited(ctx, t, edit, stored, nil)
	if err != nil {
		return nil, nil, err
	}
	if t.kind.Bill != nil {
		bill = t.kind.Bill(w.Spec)
	}
	if stored == nil {
		if err := (Need{Provider: t.kind, Spec: w.Spec}).checkAhead(ctx); err != nil {
			return nil, nil, err
		}
		changes, err = creations(t.kind, w)
		return changes, bill, err
	}
	return slices.Concat(machineChanges(stored.Spec, w.Spec), settingChanges(stored.Spec, w.Spec),
		fileChanges("addon", stored.Addons, w.Addons), fileChanges("file", stored.Files, w.Files)), bill, nil
}

func (t *target) storedHere(ctx context.Context) (record, error) {
	if t.kind.Remote == nil {
		return settingsOperation.at(ctx, t, none{}, stream.IO{})
	}
	stored, err := t.dir().Load()
	if isAbsent(err) || t.dir().Discarded() {
		return record{}, t.notFound()
	}
	if err := cmp.Or(t.checkIdentity(stored), err); err != nil {
		return record{}, err
	}
	return recordOf(stored), nil
}

func creations(kind cloud.Descriptor, w wanted) (changes []Change, err error) {
	if kind.Resources == nil {
		return append([]Change{{"create", "network", w.Spec.Name, w.Spec.Network.NodeRange}}, machineChanges(config.Spec{}, w.Spec)...), nil
	}
	resources, err := kind.Resources(cloud.Plan{Spec: w.Spec, Files: w.Files})
	for _, resource := range resources {
		changes = append(changes, Change{"create", resource.Kind, resource.Name, resource.Detail})
	}
	return changes, err
}

func machineChanges(from, to config.Spec) (changes []Change) {
	var seen []string
	for _, pool := range slices.Concat(to.AllPools(), from.AllPools()) {
		before, after := findPool(from, pool.Name).Count, findPool(to, pool.Name).Count
		if before != after && !slices.Contains(seen, pool.Name) {
			action := map[bool]string{true: "create", false: "remove"}[after > before]
			changes = append(changes, Change{action, "machines", pool.Name, fmt.Sprintf("%d -> %d", before, after)})
		}
		seen = append(seen, pool.Name)
	}
	return changes
}

func settingChanges(from, to config.Spec) (changes []Change) {
	for _, change := range specdiff.Changes(from, to) {
		changes = append(changes, Change{"change", "setting", change.Setting, cmp.Or(change.From, "unset") + " -> " + cmp.Or(change.To, "unset")})
	}
	return changes
}

func fileChanges(kind string, from, to map[string][]byte) (changes []Change) {
	paths := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		before, had := from[path]
		after, has := to[path]
		switch {
		case !had:
			changes = append(changes, Change{Action: "create", Kind: kind, Name: path})
		case !has:
			changes = append(changes, Change{Action: "remove", Kind: kind, Name: path})
		case !slices.Equal(before, after):
			changes = append(changes, Change{Action: "change", Kind: kind, Name: path})
		}
	}
	return changes
}
