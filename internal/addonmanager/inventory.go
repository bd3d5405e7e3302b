package addonmanager

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// The inventory is a ConfigMap that lists all that the manager may have applied, one JSON record a line.
const (
	inventoryName = "kube-up-addons-inventory"
	objectsKey    = "objects"
	revisedKey    = "revised"
)

type record struct {
	manifest.ID
	Addon string `json:"addon"`
}

func configMapID(name string) manifest.ID {
	return manifest.ID{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: name}
}

func configMap(name string, data map[string]any) *manifest.Object {
	return &manifest.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   map[string]any{"name": name, "namespace": metav1.NamespaceSystem},
		"data":       data,
	}}}
}

// loadInventory takes over what an earlier manager installed. It returns false if the context ends first.
func (r *reconciler) loadInventory(ctx context.Context) bool {
	r.recorded = map[manifest.ID]bool{}
	configMaps := r.client.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(metav1.NamespaceSystem)
	for attempt := 0; ; attempt++ {
		live, err := configMaps.Get(ctx, inventoryName, metav1.GetOptions{})
		if err == nil {
			r.readInventory(live.Object)
		}
		if err == nil || apierrors.IsNotFound(err) {
			return true
		}
		r.log.Error("cannot read the inventory", "reason", err)
		if !sleep(ctx, backoff(attempt, lastRetry)) {
			return false
		}
	}
}

func (r *reconciler) readInventory(live map[string]any) {
	r.revised = text(live, "data", revisedKey) == "true"
	for line := range strings.Lines(text(live, "data", objectsKey)) {
		var item record
		if err := json.Unmarshal([]byte(line), &item); err != nil || item.Kind == "" || item.Name == "" {
			r.log.Error("dropping a damaged line of the inventory", "line", line)
			continue
		}
		e := newEntry(item.ID, item.Addon)
		e.prunable = true
		r.entries[item.ID], r.recorded[item.ID] = e, true
	}
}

func (r *reconciler) inventoryObject() *manifest.Object {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	for _, e := range r.ordered {
		if e.prunable {
			_ = encoder.Encode(record{e.id, e.addon}) // Strings always encode.
		}
	}
	return configMap(inventoryName, map[string]any{objectsKey: lines.String(), revisedKey: strconv.FormatBool(r.revised)})
}

// markRecorded notes that the cluster holds the inventory as the last step wanted it.
func (r *reconciler) markRecorded() {
	for line := range strings.Lines(text(r.inventory.object.Object, "data", objectsKey)) {
		var item record
		if json.Unmarshal([]byte(line), &item) == nil {
			r.recorded[item.ID] = true
		}
	}
}
