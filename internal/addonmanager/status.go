package addonmanager

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// The manager publishes its Status as JSON, under StatusKey of the ConfigMap StatusName in kube-system.
const (
	StatusName = "kube-up-addons"
	StatusKey  = "status"
)

// Status is the health of all addons, as of one revision of the folder. Package addons exports it and AddonStatus,
// so their fields must stay.
type Status struct {
	Revision string        `json:"revision"`
	Addons   []AddonStatus `json:"addons"`
}

// AddonStatus is the health of one addon.
type AddonStatus struct {
	Name     string `json:"name"`
	Healthy  bool   `json:"healthy"`
	Message  string `json:"message,omitempty"`
	Rejected bool   `json:"rejected,omitempty"`
}

func (r *reconciler) statusObject() *manifest.Object {
	troubles := r.troubles()
	status := Status{Revision: r.folder.revision}
	for _, name := range slices.Sorted(maps.Keys(troubles)) {
		status.Addons = append(status.Addons, AddonStatus{name, len(troubles[name]) == 0, summarize(troubles[name]), r.rejected(name)})
	}
	data, _ := json.MarshalIndent(status, "", "  ") // Strings and booleans always encode.
	return configMap(StatusName, map[string]any{StatusKey: string(data)})
}

// rejected reports whether the API server keeps calling one of the addon's objects invalid, with nothing left to
// prune that the object could be clashing with.
func (r *reconciler) rejected(addon string) bool {
	return slices.ContainsFunc(r.ordered, func(e *entry) bool { return e.addon == addon && e.rejected() }) && !slices.ContainsFunc(r.ordered, r.doomed)
}

// troubles lists what is wrong with each addon: failures, then work to do, then what is not yet available.
// A removed addon is there until it is pruned.
func (r *reconciler) troubles() map[string][]string {
	failures, pending, waits := map[string][]string{}, map[string][]string{}, map[string][]string{}
	for addon, problem := range r.folder.addons {
		if failures[addon] = nil; problem != nil {
			failures[addon] = strings.Split(problem.Error(), "\n")
		}
	}
	for _, e := range r.ordered {
		switch {
		case r.doomed(e) && e.err != nil:
			failures[e.addon] = append(failures[e.addon], fmt.Sprintf("%s: cannot be pruned: %v", e.id, e.err))
		case r.doomed(e):
			pending[e.addon] = append(pending[e.addon], fmt.Sprintf("%s: being pruned", e.id))
		case e.object == nil:
		case e.err != nil && !isWaiting(e.err):
			failures[e.addon] = append(failures[e.addon], fmt.Sprintf("%s: %s: %v", e.object.Position(), e.id, e.err))
		case e.prunable && !r.recorded[e.id] && r.inventory.err != nil:
			failures[e.addon] = append(failures[e.addon], fmt.Sprintf("%s: cannot be put in the inventory: %v", e.id, r.inventory.err))
		case e.err == nil && e.applied != e.wanted:
			pending[e.addon] = append(pending[e.addon], fmt.Sprintf("%s: %s", e.id, e.trouble()))
		case e.trouble() != "":
			waits[e.addon] = append(waits[e.addon], fmt.Sprintf("%s: %s", e.id, e.trouble()))
		}
	}
	for _, lesser := range []map[string][]string{pending, waits} {
		for addon, list := range lesser {
			failures[addon] = append(failures[addon], list...)
		}
	}
	return failures
}

// summarize keeps the status short enough to read, and to fit in a ConfigMap.
func summarize(troubles []string) string {
	const longest = 600
	if len(troubles) == 0 {
		return ""
	}
	message := troubles[0]
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "..."
	}
	if len(troubles) > 1 {
		message += fmt.Sprintf(" (and %d more)", len(troubles)-1)
	}
	return message
}
