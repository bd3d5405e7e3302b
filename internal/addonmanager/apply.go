package addonmanager

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// FieldManager owns the fields that manifests set.
const FieldManager = "kube-up-addons"

// OriginLabel selects the objects to watch, and says whether they were there before. It is written with the
// object itself, so no crash can part the two.
const (
	OriginLabel = "kube-up.dev/addon-origin"
	installed   = "installed"
	adopted     = "adopted"
)

// parallelism bounds the requests in flight for one addon.
const parallelism = 16

// Apply applies manifests once, in the manager's order and under its field manager. It retries what may
// pass by itself, as on an API server that has only just started, for up to a minute.
func Apply(ctx context.Context, config *rest.Config, manifests [][]byte) error {
	var phases [phaseCount][]manifest.Object
	for i, data := range manifests {
		objects, err := manifest.Parse(fmt.Sprintf("manifest %d", i+1), data)
		if err != nil {
			return err
		}
		for _, object := range objects {
			p := phaseOf(object.ID())
			phases[p] = append(phases[p], object)
		}
	}
	c, err := newClient(config)
	if err != nil {
		return err
	}
	defer c.close()
	// The caller shows the error and tries again, and what was applied stays.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for _, objects := range phases {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelism)
		for _, object := range objects {
			group.Go(func() error { return c.applyPatiently(ctx, object) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) applyPatiently(ctx context.Context, object manifest.Object) error {
	var cause error
	for {
		_, err := c.apply(ctx, object, "")
		if err == nil {
			return nil
		}
		if cause == nil || ctx.Err() == nil {
			cause = fmt.Errorf("apply %s: %w", object.ID(), err)
		}
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || !sleep(ctx, 50*time.Millisecond) {
			return cause
		}
	}
}

// outcome is what an apply left in the cluster.
type outcome struct {
	resource resource
	state    *state
	// change is "created", "updated" or empty.
	change string
}

// apply makes one object match its manifest. own is the UID under which the caller knows to have installed it.
func (c *client) apply(ctx context.Context, object manifest.Object, own types.UID) (outcome, error) {
	id, kind := object.ID(), object.GroupVersionKind()
	r, err := c.resolve(ctx, kind)
	if err != nil {
		return outcome{}, err
	}
	origin, change := installed, "updated"
	before, err := c.objects(r, id).Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		before, change = nil, "created"
	case err != nil:
		return outcome{}, err
	case !object.Reconciled():
		return outcome{resource: r, state: observe(before)}, nil
	case before.GetUID() != own && !installedByUs(before):
		origin = adopted
	}
	after, err := c.objects(r, id).Apply(ctx, id.Name, request(object, r.namespaceOf(id), origin),
		metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
	if err != nil {
		if apierrors.IsNotFound(err) {
			c.resources.Delete(kind) // Its definition may have gone.
		}
		return outcome{}, explain(err)
	}
	result := outcome{resource: r, state: observe(after), change: change}
	if before != nil && fingerprint(before) == result.state.fingerprint {
		result.change = ""
	}
	return result, nil
}

// installedByUs does not trust the label alone, which a copy of the object would carry too.
func installedByUs(live *unstructured.Unstructured) bool {
	return live.GetLabels()[OriginLabel] != adopted && slices.ContainsFunc(live.GetManagedFields(),
		func(fields metav1.ManagedFieldsEntry) bool { return fields.Manager == FieldManager })
}

// request returns the object as it is sent: labelled, and without what the server or a controller owns.
func request(object manifest.Object, namespace, origin string) *unstructured.Unstructured {
	out := object.DeepCopy()
	out.SetNamespace(namespace)
	labels := out.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[OriginLabel] = origin
	out.SetLabels(labels)
	delete(out.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(out.Object, "metadata", field)
	}
	switch object.GroupVersionKind().GroupKind().String() {
	case "ClusterRole.rbac.authorization.k8s.io":
		if out.Object["aggregationRule"] != nil {
			delete(out.Object, "rules")
		}
	case "Secret":
		foldStringData(out.Object)
	}
	return out
}

// foldStringData moves stringData into data; the server would keep a key that is later dropped from stringData.
func foldStringData(secret map[string]any) {
	texts, _, err := unstructured.NestedStringMap(secret, "stringData")
	if err != nil {
		return // The server says what is wrong.
	}
	if len(texts) > 0 && secret["data"] == nil {
		secret["data"] = map[string]any{}
	}
	if data, ok := secret["data"].(map[string]any); ok {
		for key, text := range texts {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		delete(secret, "stringData")
	}
}

// immutableError stands in for the server's message, which may quote a whole pod template.
type immutableError struct {
	error
	field string
}

func (e immutableError) Error() string {
	return e.field + " cannot be changed in place; restore it in the manifest, or delete the object to have it created anew"
}

func (e immutableError) Unwrap() error { return e.error }

func explain(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return err
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		for _, phrase := range []string{"is immutable", "may not change", "cannot change", "Forbidden: updates to"} {
			if strings.Contains(cause.Message, phrase) {
				return immutableError{err, cause.Field}
			}
		}
	}
	return err
}

// isInvalid reports whether an apply failed for what the object says. A field that the schema lacks has no error code of its own.
func isInvalid(err error) bool {
	return apierrors.IsInvalid(err) || err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

func ignoreUnserved(err error) error {
	if errors.As(err, new(unservedError)) {
		return nil
	}
	return err
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
