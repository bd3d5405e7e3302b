package addonmanager

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 10 * time.Second
	// backendRetry is the longest pause between looks at a hook's backend.
	backendRetry = 500 * time.Millisecond
	// unwatchedPeriod is for objects that no watch sees; resyncPeriod backs the watches up.
	unwatchedPeriod = 10 * time.Second
	resyncPeriod    = 10 * time.Minute
	// rejectedAfter this many attempts, which take six seconds, a changed schema or a freed port has had its chance.
	rejectedAfter = 8
	// quietPeriod without a repair means that nobody is fighting over an object.
	quietPeriod = time.Minute
)

// entry tracks one object that is wanted, or was installed and is still to be pruned.
type entry struct {
	id    manifest.ID
	addon string
	phase phase
	// object is nil once the manifest has gone.
	object *manifest.Object
	// prunable entries belong in the inventory.
	prunable bool

	// wanted is the manifest's fingerprint; tried and applied are those of the last attempt and the last success.
	wanted, tried, applied digest
	// busy is true while a request is in flight; due is when the next one should start.
	busy     bool
	due      time.Time
	err      error
	failures int
	// blocker is what the object is waiting for.
	blocker *entry

	resource resource
	watcher  *watcher
	// result came with the last apply, and seen from the watcher.
	result, seen *state

	repairs    int
	lastRepair time.Time
}

func newEntry(id manifest.ID, addon string) *entry {
	return &entry{id: id, addon: addon, phase: phaseOf(id)}
}

// want sets the manifest, or with nil takes it away.
func (e *entry) want(object *manifest.Object) {
	var wanted digest
	if object != nil {
		wanted = fingerprint(object.Unstructured)
	}
	e.object = object
	if wanted != e.wanted {
		e.wanted, e.due, e.err, e.failures, e.repairs = wanted, time.Time{}, nil, 0, 0
	}
}

// noticeDrift brings the next apply forward if the watcher saw something else than the last one left.
func (e *entry) noticeDrift(now time.Time) {
	if e.watcher == nil || e.busy {
		return
	}
	latest := e.watcher.latest(types.NamespacedName{Namespace: e.resource.namespaceOf(e.id), Name: e.id.Name})
	if latest == e.seen {
		return
	}
	e.seen = latest
	if !latest.gone && (latest.fingerprint == e.result.fingerprint || !e.object.Reconciled()) {
		return
	}
	due := now
	if e.repairs > 0 {
		due = e.lastRepair.Add(backoff(e.repairs, lastRetry))
	}
	if due.Before(e.due) {
		e.due = due
	}
}

func (e *entry) countRepair(now time.Time) {
	if now.Sub(e.lastRepair) > quietPeriod {
		e.repairs = 0
	}
	e.repairs++
	e.lastRepair = now
}

func (e *entry) fail(err error, now time.Time, longest time.Duration) {
	e.err, e.due = err, now.Add(backoff(e.failures, longest))
	e.failures++
}

func (e *entry) rejected() bool {
	return e.object != nil && e.failures >= rejectedAfter && isInvalid(e.err)
}

func backoff(attempts int, longest time.Duration) time.Duration {
	return min(firstRetry<<min(attempts, 16), longest)
}

// ownUID returns the UID under which the manager installed the object, if it did.
func (e *entry) ownUID() types.UID {
	if e.result != nil && e.result.origin == installed {
		return e.result.uid
	}
	return ""
}

// trouble says why a wanted object is not yet applied and available; it is empty if it is.
func (e *entry) trouble() string {
	switch {
	case e.err != nil:
		return e.err.Error()
	case e.applied != e.wanted && e.blocker != nil:
		return "waiting for " + e.blocker.id.String()
	case e.applied != e.wanted:
		return "being applied"
	case e.seen != nil && e.seen.uid == e.result.uid && e.seen.generation >= e.result.generation:
		return e.seen.unready
	}
	return e.result.unready
}
