package addonmanager

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

// client reaches objects of any kind. It discovers only the API versions that it is asked for.
type client struct {
	dynamic dynamic.Interface
	rest    rest.Interface
	close   func()

	discovering singleflight.Group
	resources   sync.Map // schema.GroupVersionKind to resource
}

type resource struct {
	schema.GroupVersionResource
	namespaced, watchable bool
}

// unservedError says that the API server does not know a kind.
type unservedError struct{ kind schema.GroupVersionKind }

func (e unservedError) Error() string {
	return fmt.Sprintf("the cluster serves no %s in %s; check the apiVersion, or add its CustomResourceDefinition", e.kind.Kind, e.kind.GroupVersion())
}

// withoutRateLimit leaves it to callers how many requests are in flight, and how long each may take.
func withoutRateLimit(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, 0
	config.UserAgent = FieldManager
	return config
}

func newClient(config *rest.Config) (*client, error) {
	config = withoutRateLimit(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	apis, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &client{dynamic: objects, rest: apis.RESTClient(), close: httpClient.CloseIdleConnections}, nil
}

// namespaceOf returns the namespace in which the resource keeps an object.
func (r resource) namespaceOf(id manifest.ID) string {
	if r.namespaced {
		return id.Namespace
	}
	return ""
}

func (c *client) objects(r resource, id manifest.ID) dynamic.ResourceInterface {
	return c.dynamic.Resource(r.GroupVersionResource).Namespace(r.namespaceOf(id))
}

func (c *client) resolve(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	if known, ok := c.resources.Load(kind); ok {
		return known.(resource), nil
	}
	version := kind.GroupVersion()
	_, err, _ := c.discovering.Do(version.String(), func() (any, error) { return nil, c.discover(ctx, version) })
	if known, ok := c.resources.Load(kind); ok {
		return known.(resource), nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return resource{}, err
	}
	return resource{}, unservedError{kind}
}

func (c *client) discover(ctx context.Context, version schema.GroupVersion) error {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	if err := c.rest.Get().AbsPath(root, version.String()).Do(ctx).Into(&list); err != nil {
		return err
	}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			c.resources.Store(version.WithKind(r.Kind), resource{version.WithResource(r.Name), r.Namespaced, slices.Contains(r.Verbs, "watch")})
		}
	}
	return nil
}

// resolveAnyVersion finds a kind in whichever version is served now, which may not be the one that was applied.
func (c *client) resolveAnyVersion(ctx context.Context, kind schema.GroupKind) (r resource, served bool, err error) {
	if kind.Group == "" {
		r, err = c.resolve(ctx, kind.WithVersion("v1"))
		return r, err == nil, ignoreUnserved(err)
	}
	var group metav1.APIGroup
	if err := c.rest.Get().AbsPath("/apis", kind.Group).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
		return r, false, err
	}
	for _, version := range group.Versions {
		if r, err = c.resolve(ctx, kind.WithVersion(version.Version)); err == nil || ignoreUnserved(err) != nil {
			return r, err == nil, err
		}
	}
	return r, false, nil
}
