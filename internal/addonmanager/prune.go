package addonmanager

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

const (
	// settleTime keeps a file that an editor is replacing from counting as removed, in a folder with no revision.
	settleTime = time.Second
	// finalizerTime is how long a custom object may take to go before its controller is pruned too.
	finalizerTime = 20 * time.Second
)

// pruningHeld is true while the folder may lack an object that is still wanted.
func (r *reconciler) pruningHeld() bool {
	return r.folder.broken() || r.revised && r.folder.revision == ""
}

// stillNeeded reports whether deleting a namespace or a CRD would take wanted objects with it.
func (r *reconciler) stillNeeded(e *entry) bool {
	if e.phase != foundations {
		return false
	}
	return slices.ContainsFunc(r.ordered, func(other *entry) bool {
		if other.object == nil {
			return false
		}
		if e.id.Kind == namespaceKind {
			return other.id.Namespace == e.id.Name
		}
		if other.resource.Resource == "" { // Until it is resolved, its group is all there is to go by.
			_, group, _ := strings.Cut(e.id.Name, ".")
			return group == other.id.Group
		}
		return other.resource.GroupResource().String() == e.id.Name
	})
}

// doomed reports whether an entry is to be pruned, as the folder stands.
func (r *reconciler) doomed(e *entry) bool {
	return e.object == nil && e.prunable && !r.pruningHeld() && !r.stillNeeded(e)
}

func (r *reconciler) startPrunes(ctx context.Context, now time.Time) {
	inFlight := r.inFlight()
	// Phases count across addons, since each of a user's top-level files is an addon. A failure holds up nothing.
	latest := foundations
	for _, e := range slices.Backward(r.ordered) {
		if !r.doomed(e) || now.Before(r.pruneFrom) || e.phase < latest {
			continue
		}
		if e.err == nil {
			latest = e.phase
		}
		if !e.busy && !e.due.After(now) && inFlight[e.addon] < parallelism {
			inFlight[e.addon]++
			r.startPrune(ctx, e)
		}
	}
}

func (r *reconciler) startPrune(ctx context.Context, e *entry) {
	id := e.id
	namesake := slices.ContainsFunc(r.ordered, func(other *entry) bool {
		return other.object != nil && other.id.GroupKind() == id.GroupKind() && other.id.Name == id.Name
	})
	r.start(ctx, e, func(ctx context.Context) func() {
		spared, err := r.client.prune(ctx, id, namesake)
		return func() {
			switch {
			case err != nil:
				r.failed(e, err)
			case spared != "":
				r.log.Info("not pruned", "addon", e.addon, "object", id, "reason", spared)
			default:
				r.log.Info("pruned", "addon", e.addon, "object", id, "reason", "the addon manager installed it, and no manifest defines it any more")
			}
			if e.object != nil { // Its manifest came back meanwhile.
				e.due, e.err = time.Time{}, nil
			} else if err == nil {
				r.forget(e)
				r.retryFailed()
			}
		}
	})
}

// forget drops an entry, ahead of the step that drops it from the inventory.
func (r *reconciler) forget(e *entry) {
	delete(r.entries, e.id)
	r.ordered = nil
}

// retryFailed tries again what may have clashed with a pruned object, such as a Service that wants its address.
func (r *reconciler) retryFailed() {
	for _, e := range r.entries {
		if e.object != nil && e.err != nil {
			e.due, e.failures = time.Time{}, 0
		}
	}
}

// prune deletes an object that the manager installed, or says why it spared it. namesake is true if a wanted
// object differs from this one only in its namespace.
func (c *client) prune(ctx context.Context, id manifest.ID, namesake bool) (spared string, err error) {
	const gone = "it is already gone"
	r, served, err := c.resolveAnyVersion(ctx, id.GroupKind())
	if err != nil || !served {
		return gone, err
	}
	if namesake && !r.namespaced {
		return "it is cluster-wide, and a manifest still defines it", nil
	}
	objects := c.objects(r, id)
	live, err := objects.Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return gone, nil
	case err != nil:
		return "", err
	case !installedByUs(live):
		return "the addon manager did not create it", nil
	}
	err = objects.Delete(ctx, id.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(live.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	if phaseOf(id) == customObjects && len(live.GetFinalizers()) > 0 {
		_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, finalizerTime, true, func(ctx context.Context) (bool, error) {
			_, err := objects.Get(ctx, id.Name, metav1.GetOptions{})
			return apierrors.IsNotFound(err), nil
		})
	}
	return "", nil
}
