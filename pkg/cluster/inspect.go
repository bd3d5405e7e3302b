package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/driver/flagcheck"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
)

// wanted resolves the spec and reads the user's addons, and reports the problems of both at once.
func (c *Cluster) wanted(ctx context.Context, findProject bool) (w wanted, err error) {
	if w.Spec, err = c.spec.Clone(); err != nil {
		return w, err
	}
	var problems config.Problems
	if err := w.Spec.Resolve(); err != nil && !errors.As(err, &problems) {
		return w, err
	}
	if w.Addons, err = addons.ReadDirs(w.Spec.Addons.Dirs); err != nil {
		problems = append(problems, asProblems("addons.dirs", err)...)
	}
	if problems != nil {
		return w, problems
	}
	for _, warning := range render.Overridden(w.Spec) {
		progress.Warnf(ctx, "%s", warning)
	}
	if findProject {
		w.Spec, err = withProject(ctx, w.Spec, c.options.UseGcloud)
	}
	return w, err
}

// asProblems blames a setting for each line of an error.
func asProblems(setting string, err error) (problems config.Problems) {
	for line := range strings.Lines(err.Error()) {
		problems = append(problems, config.Problem{Setting: setting, Message: strings.TrimSpace(line)})
	}
	return problems
}

func checkFlags(ctx context.Context, cacheDir string, programs []cloud.Program, spec config.Spec) error {
	var problems config.Problems
	err := flagcheck.Spec(ctx, cacheDir, programs, spec)
	if joined, ok := err.(interface{ Unwrap() []error }); ok { //nolint:errorlint // Only the outermost join lists the rejections.
		for _, err := range joined.Unwrap() {
			rejection, ok := errors.AsType[*flagcheck.Rejection](err)
			if !ok {
				return err
			}
			problems = append(problems, config.Problem{Setting: rejection.Setting, Message: strings.TrimPrefix(rejection.Error(), rejection.Setting+": ")})
		}
	} else if err != nil {
		return err
	}
	if problems != nil {
		return problems
	}
	return nil
}

type inspection struct {
	// NeedsPrograms is false when the settings are those of a cluster that has all it needs.
	NeedsPrograms bool
}

var inspectOperation = define("inspect", inspects, (*session).inspect)

// inspect refuses what the host, the project or the existing cluster cannot take, before the components are obtained.
func (s *session) inspect(ctx context.Context, w wanted, _ stream.IO) (found inspection, err error) {
	plan := cloud.Plan{Spec: w.Spec}
	found.NeedsPrograms = true
	if s.state != nil && !s.dir().Discarded() {
		if problems := specdiff.Refused(s.state.Spec, w.Spec); problems != nil {
			return found, problems
		}
		if err := s.checkShrinking(ctx, w.Spec); err != nil {
			return found, err
		}
		plan.ID = s.state.ID
		ownBuild := strings.HasPrefix(w.Spec.Kubernetes, "/")
		found.NeedsPrograms = !s.state.Usable || ownBuild || len(specdiff.Changes(s.state.Spec, w.Spec)) > 0
	}
	return found, s.run(ctx, step{"Check the " + map[bool]string{true: "host", false: "project"}[s.isLocal()], func(ctx context.Context) error {
		return s.provider.Check(ctx, plan)
	}})
}

// checkShrinking refuses to lose volumes. If the API is down, the step that removes machines refuses instead.
func (s *session) checkShrinking(ctx context.Context, spec config.Spec) error {
	shrinks := slices.ContainsFunc(s.state.Spec.AllPools(), func(pool config.Pool) bool { return findPool(spec, pool.Name).Count < pool.Count })
	if !shrinks || !s.state.Usable || s.survey(ctx) != nil {
		return nil
	}
	_, err := s.removable(ctx, spec)
	if problems, refused := errors.AsType[config.Problems](err); refused {
		return problems
	}
	return nil
}

var settingsOperation = define("settings", reads, func(s *session, _ context.Context, _ none, _ stream.IO) (wanted, error) {
	return wanted{Spec: s.state.Spec, Addons: s.state.Addons}, nil
})

// Settings returns the stored settings of an existing cluster.
func (c *Cluster) Settings(ctx context.Context) (config.Spec, error) {
	stored, err := settingsOperation.on(ctx, c, none{}, stream.IO{})
	return stored.Spec, err
}

// Change is one thing that Up would do.
type Change struct {
	// Action is create, change or remove.
	Action string `json:"action"`
	// Kind is setting, addon, or a kind of resource.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Changes says what Up would do, and changes nothing. For a GCE cluster that this computer does not know, it
// lists the resources to create, with no credentials or network.
func (c *Cluster) Changes(ctx context.Context) ([]Change, error) {
	ctx = c.withOptions(ctx)
	w, err := c.wanted(ctx, false)
	if err != nil {
		return nil, err
	}
	t, err := c.locate()
	if err != nil {
		return nil, err
	}
	if !t.dir().Exists() {
		return creations(w.Spec)
	}
	stored, err := c.storedHere(ctx, t)
	if isNotFound(err) {
		return creations(w.Spec)
	} else if err != nil {
		return nil, err
	}
	if problems := specdiff.Refused(stored.Spec, w.Spec); problems != nil {
		return nil, problems
	}
	return differences(stored, w), nil
}

// storedHere reads this computer's copy of the state, and contacts no cloud.
func (c *Cluster) storedHere(ctx context.Context, t target) (wanted, error) {
	if t.isLocal() {
		return settingsOperation.on(ctx, c, none{}, stream.IO{})
	}
	stored, err := t.dir().Load()
	if isAbsent(err) {
		return wanted{}, t.notFound()
	} else if err != nil {
		return wanted{}, err
	}
	return wanted{Spec: stored.Spec, Addons: stored.Addons}, nil
}

func creations(spec config.Spec) (changes []Change, err error) {
	if spec.Provider == config.ProviderGCE {
		resources, err := gce.Resources(cloud.Plan{Spec: spec})
		for _, resource := range resources {
			changes = append(changes, Change{"create", resource.Kind, resource.Name, resource.Detail})
		}
		return changes, err
	}
	changes = []Change{{"create", "network", spec.Name, spec.Network.NodeRange}}
	return append(changes, machineChanges(config.Spec{}, spec)...), nil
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

func differences(stored, w wanted) []Change {
	changes := machineChanges(stored.Spec, w.Spec)
	for _, change := range specdiff.Changes(stored.Spec, w.Spec) {
		changes = append(changes, Change{"change", "setting", change.Setting, cmp.Or(change.From, "unset") + " -> " + cmp.Or(change.To, "unset")})
	}
	paths := slices.Concat(slices.Collect(maps.Keys(stored.Addons)), slices.Collect(maps.Keys(w.Addons)))
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		before, had := stored.Addons[path]
		after, has := w.Addons[path]
		switch {
		case !had:
			changes = append(changes, Change{Action: "create", Kind: "addon", Name: path})
		case !has:
			changes = append(changes, Change{Action: "remove", Kind: "addon", Name: path})
		case !slices.Equal(before, after):
			changes = append(changes, Change{Action: "change", Kind: "addon", Name: path})
		}
	}
	return changes
}
