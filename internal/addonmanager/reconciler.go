package addonmanager

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// requestTimeout outlasts the slowest webhook.
const requestTimeout = 40 * time.Second

// reconciler keeps a cluster in step with a folder. One goroutine owns its fields and never waits for the
// cluster: each request runs on its own and reports back, so a slow or failing object holds up no other addon.
type reconciler struct {
	client *client
	log    *slog.Logger

	tasks   sync.WaitGroup
	reports chan func()
	woken   chan struct{}

	folder  folder
	entries map[manifest.ID]*entry
	// ordered holds the entries by phase. It is nil from a change of the entries until the next step.
	ordered []*entry
	// definitions holds the wanted CRDs by the kind they define.
	definitions map[schema.GroupKind]*entry
	watchers    map[resource]*watcher

	// The manager's own two ConfigMaps are applied and repaired like any other object.
	inventory, status *entry
	// recorded is what the cluster's inventory is known to hold.
	recorded map[manifest.ID]bool
	// revised is true once the folder has been seen with a revision.
	revised   bool
	pruneFrom time.Time
}

func newReconciler(c *client, log *slog.Logger) *reconciler {
	return &reconciler{
		client: c, log: log,
		reports: make(chan func(), parallelism), woken: make(chan struct{}, 1),
		entries: map[manifest.ID]*entry{}, watchers: map[resource]*watcher{},
		inventory: newEntry(configMapID(inventoryName), ""), status: newEntry(configMapID(StatusName), ""),
	}
}

// run reconciles until the context ends.
func (r *reconciler) run(ctx context.Context, dir string) {
	defer r.tasks.Wait()
	if !r.loadInventory(ctx) {
		return
	}
	r.tasks.Go(func() {
		followFolder(ctx, dir, func(f folder) { r.report(ctx, func() { r.setFolder(f) }) })
	})
	for timer := time.NewTimer(resyncPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case report := <-r.reports:
			report()
		case <-r.woken:
		case <-timer.C:
		}
		for range len(r.reports) {
			(<-r.reports)()
		}
		if r.folder.objects != nil && ctx.Err() == nil {
			now := time.Now()
			r.step(ctx, now)
			timer.Reset(time.Until(r.nextDue(now)))
		}
	}
}

func (r *reconciler) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// report has the owning goroutine run a function.
func (r *reconciler) report(ctx context.Context, report func()) {
	if ctx.Err() != nil {
		return
	}
	select {
	case r.reports <- report:
	case <-ctx.Done():
	}
}

// start runs a request for an entry, and then on the owning goroutine the function that it returns.
func (r *reconciler) start(ctx context.Context, e *entry, request func(context.Context) func()) {
	e.busy = true
	r.tasks.Go(func() {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		finish := request(limited)
		r.report(ctx, func() {
			e.busy = false
			finish()
		})
	})
}

func (r *reconciler) setFolder(f folder) {
	r.log.Info("read the addon folder", "revision", f.revision, "addons", len(f.addons), "objects", len(f.objects))
	for addon, problem := range f.addons {
		if problem != nil {
			r.log.Error("nothing is pruned until this is mended", "addon", addon, "problem", problem)
		}
	}
	r.folder, r.definitions, r.pruneFrom = f, map[schema.GroupKind]*entry{}, time.Now()
	if f.revision != "" {
		r.revised = true
	} else {
		r.pruneFrom = r.pruneFrom.Add(settleTime)
	}
	for id, e := range r.entries {
		if _, wanted := f.objects[id]; !wanted {
			e.want(nil)
		}
	}
	for id, object := range f.objects {
		if r.entries[id] == nil {
			r.entries[id] = newEntry(id, "")
		}
		e := r.entries[id]
		e.addon, e.prunable = addonOf(object.File), object.Reconciled()
		e.want(&object)
		if id.GroupKind().String() == crdKind {
			r.definitions[definedKind(object.Unstructured)] = e
		}
	}
	r.ordered = nil
}

// step starts whatever can be done now.
func (r *reconciler) step(ctx context.Context, now time.Time) {
	for _, e := range r.entries {
		if e.object == nil && !e.prunable && !e.busy {
			r.forget(e)
		}
	}
	if r.ordered == nil {
		r.ordered = slices.SortedFunc(maps.Values(r.entries), func(a, b *entry) int {
			return cmp.Or(cmp.Compare(a.phase, b.phase), strings.Compare(a.id.String(), b.id.String()), strings.Compare(a.id.Group, b.id.Group))
		})
		r.inventory.want(r.inventoryObject())
		r.stopIdleWatchers()
	}
	r.startApplies(ctx, now)
	r.startPrunes(ctx, now)
	r.status.want(r.statusObject())
	for _, e := range []*entry{r.inventory, r.status} {
		if e.noticeDrift(now); !e.busy && !e.due.After(now) {
			r.startApply(ctx, e)
		}
	}
}

func (r *reconciler) nextDue(now time.Time) time.Time {
	next := now.Add(resyncPeriod)
	consider := func(due time.Time) {
		if due.After(now) && due.Before(next) {
			next = due
		}
	}
	consider(r.pruneFrom)
	consider(r.inventory.due)
	consider(r.status.due)
	for _, e := range r.entries {
		consider(e.due)
	}
	return next
}

// inFlight counts the requests of each addon.
func (r *reconciler) inFlight() map[string]int {
	counts := map[string]int{}
	for _, e := range r.entries {
		if e.busy {
			counts[e.addon]++
		}
	}
	return counts
}

func (r *reconciler) startApplies(ctx context.Context, now time.Time) {
	inFlight := r.inFlight()
	// untried holds each addon's earliest phase that has not had its first attempt. A failure does not hold up later ones.
	untried := map[string]phase{}
	for _, e := range r.ordered {
		if e.object == nil {
			continue
		}
		e.noticeDrift(now)
		if e.blocker = r.blocker(e); e.blocker != nil {
			continue
		}
		earliest, held := untried[e.addon]
		if !held && e.tried != e.wanted {
			untried[e.addon] = e.phase
		}
		// Nothing is applied before it is in the inventory, so that no crash can leave it unrecorded.
		if e.busy || e.due.After(now) || held && earliest < e.phase || inFlight[e.addon] >= parallelism || e.prunable && !r.recorded[e.id] {
			continue
		}
		inFlight[e.addon]++
		r.startApply(ctx, e)
	}
}

// foundationsOf returns the namespace and the CRD that an object needs, where any addon brings them.
func (r *reconciler) foundationsOf(e *entry) []*entry {
	namespace := r.entries[manifest.ID{Kind: namespaceKind, Name: e.id.Namespace}]
	return slices.DeleteFunc([]*entry{namespace, r.definitions[e.id.GroupKind()]}, func(f *entry) bool { return f == nil || f.object == nil })
}

// blocker returns the foundation that is not ready. One that failed blocks nothing: it may exist all the same.
func (r *reconciler) blocker(e *entry) *entry {
	for _, foundation := range r.foundationsOf(e) {
		if foundation.err == nil && foundation.trouble() != "" {
			return foundation
		}
	}
	return nil
}

func (r *reconciler) startApply(ctx context.Context, e *entry) {
	object, wanted, own := *e.object, e.wanted, e.ownUID()
	if e == r.inventory {
		// The request may land even if it fails, so from now on only what both versions hold is certain.
		maps.DeleteFunc(r.recorded, func(id manifest.ID, _ bool) bool { return r.entries[id] == nil || !r.entries[id].prunable })
	}
	r.start(ctx, e, func(limited context.Context) func() {
		var result outcome
		err := r.client.checkBackends(limited, object)
		if err == nil {
			result, err = r.client.apply(limited, object, own)
		}
		return func() {
			e.tried = wanted
			if err != nil {
				r.failed(e, err)
			} else {
				r.applied(ctx, e, wanted, result)
			}
			if e.wanted != wanted {
				e.due, e.err = time.Time{}, nil
			} else if e == r.inventory && err == nil {
				r.markRecorded()
			}
		}
	})
}

func (r *reconciler) failed(e *entry, err error) {
	longest, level := lastRetry, slog.LevelError
	if isWaiting(err) {
		longest, level = backendRetry, slog.LevelInfo
	}
	if e.err == nil || e.err.Error() != err.Error() {
		r.log.Log(context.Background(), level, "will try again", "addon", e.addon, "object", e.id, "reason", err)
	}
	e.fail(err, time.Now(), longest)
}

func (r *reconciler) applied(ctx context.Context, e *entry, wanted digest, result outcome) {
	now := time.Now()
	switch {
	case result.change == "":
	case e.applied == wanted:
		e.countRepair(now)
		r.log.Info("repaired", "addon", e.addon, "object", e.id, "reason", "it was changed or deleted in the cluster")
	case e.addon != "":
		r.log.Info(result.change, "addon", e.addon, "object", e.id)
	}
	e.applied, e.err, e.failures = wanted, nil, 0
	e.resource, e.result = result.resource, result.state
	previous := e.watcher
	if result.resource.watchable && result.state.origin != "" {
		e.watcher, e.due = r.watcherFor(ctx, result.resource), now.Add(resyncPeriod)
	} else {
		e.watcher, e.due = nil, now.Add(unwatchedPeriod)
	}
	if e.watcher != previous {
		e.seen = nil
	}
}

func (r *reconciler) stopIdleWatchers() {
	used := map[*watcher]bool{r.inventory.watcher: true, r.status.watcher: true}
	for _, e := range r.entries {
		used[e.watcher] = true
	}
	for res, w := range r.watchers {
		if !used[w] {
			w.stop()
			delete(r.watchers, res)
		}
	}
}
