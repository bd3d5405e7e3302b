package addonmanager

import (
	"context"
	"errors"
	"fmt"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// phase orders an addon's objects. Pruning goes the other way.
type phase int

const (
	foundations phase = iota
	settings
	workloads
	// customObjects go before the workloads that handle their finalizers do.
	customObjects
	// hooks make the API server call into the cluster.
	hooks
	phaseCount
)

const (
	namespaceKind = "Namespace"
	crdKind       = "CustomResourceDefinition.apiextensions.k8s.io"
	// noWaitAnnotation is for a backend that cannot become ready until its webhook exists.
	noWaitAnnotation = "kube-up.dev/wait-for-backend"
)

func phaseOf(id manifest.ID) phase {
	switch id.GroupKind().String() {
	case namespaceKind, crdKind:
		return foundations
	case "Pod", "ReplicationController":
		return workloads
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io", "APIService.apiregistration.k8s.io":
		return hooks
	}
	switch {
	case id.Group == "apps" || id.Group == "batch":
		return workloads
	case strings.Count(id.Group, ".") > 0 && (!strings.HasSuffix(id.Group, ".k8s.io") || isExtensionGroup(id.Group)):
		return customObjects
	}
	return settings
}

// isExtensionGroup tells groups such as snapshot.storage.k8s.io from the built-in ones.
func isExtensionGroup(group string) bool {
	return strings.HasSuffix(group, ".storage.k8s.io") || strings.HasSuffix(group, ".networking.k8s.io")
}

// definedKind returns the kind that a CustomResourceDefinition defines.
func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: text(crd.Object, "spec", "group"), Kind: text(crd.Object, "spec", "names", "kind")}
}

// backends returns the Services that a webhook configuration or an APIService calls.
func backends(object manifest.Object) []manifest.ID {
	if phaseOf(object.ID()) != hooks || object.GetAnnotations()[noWaitAnnotation] == "false" {
		return nil
	}
	var services []manifest.ID
	add := func(fields map[string]any, parent string) {
		if name := text(fields, parent, "service", "name"); name != "" {
			services = append(services, manifest.ID{Kind: "Service", Namespace: text(fields, parent, "service", "namespace"), Name: name})
		}
	}
	add(object.Object, "spec")
	for _, webhook := range items(object.Object, "webhooks") {
		add(webhook, "clientConfig")
	}
	return services
}

// waitingError says that an object's turn has not come.
type waitingError struct{ backend manifest.ID }

func (e waitingError) Error() string {
	return fmt.Sprintf("waiting for %s to have a ready endpoint", e.backend)
}

func isWaiting(err error) bool { return errors.As(err, new(waitingError)) }

// checkBackends holds a new hook back until its backends answer, or it could refuse their own pods. A hook
// that exists is not held back, since the change may be what mends it.
func (c *client) checkBackends(ctx context.Context, object manifest.Object) error {
	services := backends(object)
	if len(services) == 0 {
		return nil
	}
	r, err := c.resolve(ctx, object.GroupVersionKind())
	if err != nil {
		return err
	}
	if _, err := c.objects(r, object.ID()).Get(ctx, object.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	for _, service := range services {
		if ready, err := c.serviceReady(ctx, service); err != nil {
			return err
		} else if !ready {
			return waitingError{service}
		}
	}
	return nil
}

func (c *client) serviceReady(ctx context.Context, id manifest.ID) (bool, error) {
	slices, err := c.dynamic.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).Namespace(id.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + id.Name})
	if err != nil {
		return false, err
	}
	for _, slice := range slices.Items {
		for _, endpoint := range items(slice.Object, "endpoints") {
			if ready, set, _ := unstructured.NestedBool(endpoint, "conditions", "ready"); ready || !set {
				return true, nil
			}
		}
	}
	service, err := c.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "services"}).Namespace(id.Namespace).
		Get(ctx, id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && text(service.Object, "spec", "type") == "ExternalName", err
}
