//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/watch"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kube-up/kube-up/internal/addonmanager"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/cloud/local/cloudapi"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	apiPollInterval = 50 * time.Millisecond
	// apiCallTimeout is the API server's own limit on a request.
	apiCallTimeout = time.Minute
)

// controlPlane is a master's hold on its own API server.
type controlPlane struct {
	config      nodeconfig.NodeConfig
	roots       *pki.Roots
	client      kubernetes.Interface
	directory   cloud.Directory
	clusterInfo string
}

func (r *round) restConfig() *rest.Config {
	pair := r.store.get().Secrets.Certificates[render.AgentIdentity]
	return &rest.Config{
		Host:            fmt.Sprintf("https://127.0.0.1:%d", nodeconfig.APIPort(&r.config.Spec)),
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(r.config.ClusterCA), CertData: []byte(pair.Cert), KeyData: []byte(pair.Key)},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// awaitAPIServer returns as soon as the API server takes a write, which is well before it is ready.
func (r *round) awaitAPIServer(ctx context.Context) (err error) {
	if r.api, err = r.newControlPlane(ctx); err != nil {
		return err
	}
	starting, answered := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error { return putFilesInTurn(starting, r.output, render.APIReady) })
	defer func() {
		answered()
		err = errors.Join(err, group.Wait())
	}()
	// The API server would make this class only after the kubelet has tried, once a minute, to mirror its pods.
	class := &schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2000001000,
		Description: "Used for system critical pods that must not be moved from their current node.",
	}
	return retry(ctx, apiPollInterval, r.because("kube-apiserver", "does not answer"), func() error {
		err := r.api.client.SchedulingV1().RESTClient().Post().Resource("priorityclasses").Body(class).MaxRetries(0).Timeout(apiCallTimeout).Do(ctx).Error()
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

func failedChecks(readyz string) string {
	var failed []string
	for line := range strings.Lines(readyz) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(check, " ")
			failed = append(failed, name)
		}
	}
	return strings.Join(failed, ", ")
}

// startControllers waits for the API server to be ready, and lets the pods that need it run.
func (r *round) startControllers(ctx context.Context) error {
	// The first check is the last to pass, and far cheaper to ask than all of them.
	for _, path := range []string{"/readyz/poststarthook/rbac/bootstrap-roles", "/readyz"} {
		err := retry(ctx, apiPollInterval, r.because("kube-apiserver", "not ready"), func() error {
			body, err := r.api.client.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).Timeout(apiCallTimeout).DoRaw(ctx)
			if failed := failedChecks(string(body)); err != nil && failed != "" {
				return fmt.Errorf("failing checks: %s", failed)
			} else if path != "/readyz" && apierrors.IsNotFound(err) {
				return nil
			} else if apierrors.IsInternalError(err) {
				return errors.New("it is still making its default roles")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if exists(render.APIReadyFile) {
		return nil
	}
	if !r.config.Spec.StockBoot {
		if err := r.api.releaseLeases(ctx, r.machine.Name); err != nil {
			return err
		}
	}
	return root.Put(render.File{Path: render.APIReadyFile, Mode: 0o644})
}

// openCluster applies the bootstrap objects and begins to admit workers, whose start then overlaps the API server's.
func (r *round) openCluster(ctx context.Context) error {
	c := r.api
	if err := r.renewOwnNode(ctx); err != nil {
		return err
	}
	if err := r.resetOwnNode(ctx, c.client); err != nil {
		return err
	}
	if err := addonmanager.Apply(ctx, r.restConfig(), r.output.Bootstrap); err != nil {
		return err
	}
	info := corev1apply.ConfigMap(bootstrapapi.ConfigMapClusterInfo, metav1.NamespacePublic).
		WithData(map[string]string{bootstrapapi.KubeConfigKey: c.clusterInfo})
	err := retry(ctx, apiPollInterval, r.because("kube-apiserver", "writing cluster-info"), func() error {
		_, err := c.client.CoreV1().ConfigMaps(metav1.NamespacePublic).Apply(ctx, info, metav1.ApplyOptions{FieldManager: "kube-up", Force: true})
		return err
	})
	if err != nil {
		return err
	}
	if err := putFiles(r.output, render.APIOpen); err != nil {
		return err
	}
	go c.approveCertificates(ctx)
	go r.awaitRights(ctx, c.directory)
	go func() {
		_ = retry(ctx, retryDelay, logError, func() error { return r.followOwnNode(ctx) })
	}()
	r.controlPlane.set(c)
	return nil
}

func (r *round) newControlPlane(ctx context.Context) (c *controlPlane, err error) {
	c = &controlPlane{config: r.config, roots: r.store.get().Secrets.Roots}
	clientConfig := r.restConfig()
	clientConfig.ContentType = runtime.ContentTypeProtobuf
	if c.client, err = kubernetes.NewForConfig(clientConfig); err != nil {
		return nil, err
	}
	if r.config.Spec.Provider == config.ProviderLocal {
		c.directory = cloudapi.NewClient(r.config.Cloud.APIURL)
	} else if c.directory, err = gce.NewDirectory(context.WithoutCancel(ctx), r.config); err != nil {
		return nil, err
	}
	info, err := clientcmd.Write(clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"": {
		Server:                   apiServerURL(r.config),
		CertificateAuthorityData: []byte(r.config.ClusterCA),
	}}})
	c.clusterInfo = string(info)
	return c, err
}

// releaseLeases deletes the leases that this machine's controllers held before it booted, which their successors
// would otherwise have to outwait.
func (c *controlPlane) releaseLeases(ctx context.Context, machine string) error {
	leases := c.client.CoordinationV1().Leases(metav1.NamespaceSystem)
	list, err := leases.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, lease := range list.Items {
		if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, machine+"_") {
			unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}}
			if err := utilerrors.FilterOut(leases.Delete(ctx, lease.Name, unchanged), apierrors.IsNotFound); err != nil {
				return err
			}
		}
	}
	return nil
}

// followOwnNode gives this master's Node its role label, which a kubelet may not set, whenever it registers, and
// notes its pod range.
func (r *round) followOwnNode(ctx context.Context) error {
	c, name := r.api, r.machine.Name
	nodes := c.client.CoreV1().Nodes()
	watcher, err := nodes.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	labels := `"node-role.kubernetes.io/control-plane":""`
	if spec := c.config.Spec; spec.Provider == config.ProviderGCE && spec.Workers() > 0 {
		// GCE lets an instance be in one balanced group only, and masters are in that of the API server.
		labels += `,"node.kubernetes.io/exclude-from-external-load-balancers":""`
	}
	patch := []byte(`{"metadata":{"labels":{` + labels + `}}}`)
	for event := range watcher.ResultChan() {
		if node, ok := event.Object.(*corev1.Node); ok {
			if err := r.rememberPodRange(node); err != nil {
				return err
			}
		}
		if event.Type == watch.Added {
			if _, err := nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("the watch of Node %s ended", name)
}
