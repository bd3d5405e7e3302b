package addonmanager

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

type digest [sha256.Size]byte

// state is the little that the manager keeps of a live object.
type state struct {
	uid         types.UID
	generation  int64
	fingerprint digest
	origin      string
	// unready says why the object is not available; it is empty if it is.
	unready string
	gone    bool
}

func observe(live *unstructured.Unstructured) *state {
	return &state{
		uid:         live.GetUID(),
		generation:  live.GetGeneration(),
		fingerprint: fingerprint(live),
		origin:      live.GetLabels()[OriginLabel],
		unready:     unready(live),
	}
}

// fingerprint covers all that a manifest can set.
func fingerprint(object *unstructured.Unstructured) digest {
	fields := maps.Clone(object.Object)
	delete(fields, "status")
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "resourceVersion")
		delete(metadata, "managedFields")
		fields["metadata"] = metadata
	}
	data, _ := json.Marshal(fields) // It came from JSON.
	return sha256.Sum256(data)
}

func unready(live *unstructured.Unstructured) string {
	if live.GetDeletionTimestamp() != nil {
		return "is being deleted"
	}
	var rollout func(map[string]any) string
	switch live.GroupVersionKind().GroupKind().String() {
	case crdKind:
		return unmet(live.Object, "Established")
	case "APIService.apiregistration.k8s.io":
		return unmet(live.Object, "Available")
	case "Deployment.apps":
		rollout = deploymentRollout
	case "DaemonSet.apps":
		rollout = daemonSetRollout
	case "StatefulSet.apps":
		rollout = statefulSetRollout
	default:
		return ""
	}
	if number(live.Object, "status", "observedGeneration") < live.GetGeneration() {
		return "waiting for its controller"
	}
	return rollout(live.Object)
}

func deploymentRollout(object map[string]any) string {
	// The status does not say which replicas are available, so suppose that all old ones are.
	old := number(object, "status", "replicas") - number(object, "status", "updatedReplicas")
	if number(object, "spec", "replicas") == 0 || number(object, "status", "availableReplicas") > old {
		return ""
	}
	if failure := condition(object, "ReplicaFailure"); text(failure, "status") == "True" {
		return "cannot create pods: " + text(failure, "message")
	}
	return "no up-to-date pod is available"
}

func daemonSetRollout(object map[string]any) string {
	return podsRollout(object, number(object, "status", "desiredNumberScheduled"), "numberAvailable", "updatedNumberScheduled")
}

func statefulSetRollout(object map[string]any) string {
	return podsRollout(object, number(object, "spec", "replicas"), "availableReplicas", "updatedReplicas")
}

func podsRollout(object map[string]any, wanted int64, availableField, updatedField string) string {
	if available := number(object, "status", availableField); available < wanted {
		return fmt.Sprintf("%d of %d pods are available", available, wanted)
	}
	wanted -= number(object, "spec", "updateStrategy", "rollingUpdate", "partition")
	if updated := number(object, "status", updatedField); updated < wanted && text(object, "spec", "updateStrategy", "type") != "OnDelete" {
		return fmt.Sprintf("%d of %d pods are up to date", updated, wanted)
	}
	return ""
}

func unmet(object map[string]any, conditionType string) string {
	found := condition(object, conditionType)
	if text(found, "status") == "True" {
		return ""
	}
	if message := text(found, "message"); message != "" {
		return "not " + conditionType + ": " + message
	}
	return "not yet " + conditionType
}

func condition(object map[string]any, conditionType string) map[string]any {
	for _, item := range items(object, "status", "conditions") {
		if item["type"] == conditionType {
			return item
		}
	}
	return nil
}

func text(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

func number(object map[string]any, path ...string) int64 {
	value, _, _ := unstructured.NestedInt64(object, path...)
	return value
}

func items(object map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := value.([]any)
	var found []map[string]any
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}
