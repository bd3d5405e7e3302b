// Package manifest reads Kubernetes objects from files, and says in which file and line a problem lies.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ModeLabel says how the addon manager treats an object. Without it, the object is reconciled.
const ModeLabel = "addonmanager.kubernetes.io/mode"

// The values of ModeLabel.
const (
	Reconcile    = "Reconcile"
	EnsureExists = "EnsureExists"
)

// Object is one Kubernetes object and the place that defines it.
type Object struct {
	*unstructured.Unstructured
	File string
	Line int
}

// Position reads FILE:LINE.
func (o Object) Position() string { return fmt.Sprintf("%s:%d", o.File, o.Line) }

// Reconciled is false for an object that is only created when it is missing.
func (o Object) Reconciled() bool { return o.GetLabels()[ModeLabel] != EnsureExists }

// ID identifies an object across API versions.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ID takes a kind that is not known to be cluster-wide for a namespaced one, since only a server can tell.
func (o Object) ID() ID {
	kind := o.GroupVersionKind().GroupKind()
	id := ID{Group: kind.Group, Kind: kind.Kind, Name: o.GetName()}
	if !clusterWide(kind) {
		id.Namespace = cmp.Or(o.GetNamespace(), "default")
	}
	return id
}

// GroupKind returns the ID's kind.
func (id ID) GroupKind() schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + " " + id.Name
	}
	return id.Kind + " " + id.Namespace + "/" + id.Name
}

func clusterWide(kind schema.GroupKind) bool {
	switch kind.Group {
	case "":
		return kind.Kind == "Namespace" || kind.Kind == "Node" || kind.Kind == "PersistentVolume"
	case "rbac.authorization.k8s.io":
		return strings.HasPrefix(kind.Kind, "Cluster")
	case "storage.k8s.io":
		return kind.Kind != "CSIStorageCapacity"
	case "networking.k8s.io":
		return kind.Kind != "Ingress" && kind.Kind != "NetworkPolicy"
	case "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
		"flowcontrol.apiserver.k8s.io", "node.k8s.io", "scheduling.k8s.io":
		return true
	}
	return false
}

// check returns what keeps a document from being an object.
func check(fields map[string]any) []error {
	object := unstructured.Unstructured{Object: fields}
	if object.GetKind() == "Kustomization" && object.GetName() == "" {
		return []error{errors.New("this is a kustomization; save the output of `kubectl kustomize` instead")}
	}
	var problems []error
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		value, _, _ := unstructured.NestedFieldNoCopy(fields, strings.Split(field, ".")...)
		if value == nil || value == "" {
			problems = append(problems, fmt.Errorf("%s is missing", field))
		} else if _, ok := value.(string); !ok {
			problems = append(problems, fmt.Errorf("%s must be a string", field))
		}
	}
	// No server can have such a kind, and the manager would wait for it to appear.
	if kind := object.GetKind(); kind != "" && len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0 {
		problems = append(problems, fmt.Errorf("kind %q must be one word of ASCII letters and digits, such as ConfigMap", kind))
	}
	if version := object.GetAPIVersion(); version != "" && object.GroupVersionKind().Version == "" {
		problems = append(problems, fmt.Errorf("apiVersion %q must read VERSION or GROUP/VERSION", version))
	}
	for _, reason := range content.IsPathSegmentName(object.GetName()) {
		problems = append(problems, fmt.Errorf("metadata.name %s", reason))
	}
	if namespace, _, _ := unstructured.NestedFieldNoCopy(fields, "metadata", "namespace"); namespace != nil {
		if _, ok := namespace.(string); !ok {
			problems = append(problems, errors.New("metadata.namespace must be a string"))
		}
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(fields, "metadata", field); err != nil && object.GetName() != "" {
			problems = append(problems, fmt.Errorf("metadata.%s must map keys to strings; quote numbers and booleans", field))
		}
	}
	if mode, set := object.GetLabels()[ModeLabel]; set && mode != Reconcile && mode != EnsureExists {
		problems = append(problems, fmt.Errorf("label %s is %q; use %s or %s", ModeLabel, mode, Reconcile, EnsureExists))
	}
	return problems
}

// Index remembers where each object was defined.
type Index map[ID]Object

// Add records an object, or reports that it is defined twice.
func (index Index) Add(object Object) error {
	id := object.ID()
	if first, found := index[id]; found {
		return fmt.Errorf("%s: %s is already defined at %s; remove one", object.Position(), id, first.Position())
	}
	index[id] = object
	return nil
}
