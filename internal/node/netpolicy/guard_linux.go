package netpolicy

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-up/kube-up/internal/wire/nfqueue"
	"github.com/kube-up/kube-up/pkg/config"
)

type guard struct {
	client kubernetes.Interface
	node   string
	queue  uint16
	// native is true where kube-network-policies can write its own rules.
	native bool
	// current is true while the guard's own rules cover all selected pods.
	current atomic.Bool
}

// Main runs `kube-up internal network-policy-guard`, in a pod on the node's network, until the context ends.
// The context must end on SIGTERM, or the rules outlive the addon.
func Main(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("network-policy-guard", flag.ContinueOnError)
	node := flags.String("node", "", "this node's `name`")
	queue := flags.Uint("queue", 0, "the `number` of the queue that kube-network-policies reads")
	listen := flags.String("listen", "", "the `address` on which to report readiness")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *node == "" || *listen == "" || *queue == 0 || *queue > math.MaxUint16 || flags.NArg() > 0 {
		return errors.New("usage: network-policy-guard --node=NAME --queue=NUMBER --listen=HOST:PORT")
	}
	inCluster, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	g := &guard{node: *node, queue: uint16(*queue)}
	if g.client, err = kubernetes.NewForConfig(inCluster); err != nil {
		return err
	}
	if g.native, err = nfqueue.IsNative(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: g, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // If it stops, the pod is not ready.

	slog.Info("guarding network policies", "kernelHasQueueStatement", g.native)
	if !g.native {
		g.keepRules(ctx)
	}
	<-ctx.Done()
	return g.leave(context.WithoutCancel(ctx))
}

// ServeHTTP answers the readiness probe.
func (g *guard) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := g.enforcing(); err != nil {
		http.Error(w, "network policies are not enforced: "+err.Error(), http.StatusServiceUnavailable)
	}
}

func (g *guard) enforcing() error {
	table := upstreamTable()
	if !g.native {
		if table = ownTable(); !g.current.Load() {
			return errors.New("the rules are not up to date")
		}
	}
	if err := hasRules(table); err != nil {
		return err
	}
	queues, err := os.ReadFile("/proc/net/netfilter/nfnetlink_queue")
	if err == nil && !listsQueue(string(queues), g.queue) {
		return fmt.Errorf("kube-network-policies is not reading queue %d", g.queue)
	}
	return err
}

// listsQueue reads the kernel's table of the queues that have a reader.
func listsQueue(table string, queue uint16) bool {
	for line := range strings.Lines(table) {
		if columns := strings.Fields(line); len(columns) > 0 && columns[0] == strconv.Itoa(int(queue)) {
			return true
		}
	}
	return false
}

// keepRules follows pods and policies until the context ends, and restores rules that someone flushed.
func (g *guard) keepRules(ctx context.Context) {
	changed := make(chan struct{}, 1)
	pods, podsSynced := follow(ctx, g.client.CoreV1().RESTClient(), "pods", &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", g.node), changed)
	policies, policiesSynced := follow(ctx, g.client.NetworkingV1().RESTClient(), "networkpolicies", &networkingv1.NetworkPolicy{}, fields.Everything(), changed)
	if !cache.WaitForCacheSync(ctx.Done(), podsSynced, policiesSynced) {
		return
	}
	var written []netip.Addr
	for ctx.Err() == nil {
		selected := selectedAddresses(pods(), policies())
		if !g.current.Load() || !slices.Equal(selected, written) || hasRules(ownTable()) != nil {
			err := writeRules(g.queue, selected)
			if err != nil {
				slog.Error("cannot write the rules", "reason", err)
			}
			written = selected
			g.current.Store(err == nil)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(2 * time.Second):
		}
	}
}

// follow mirrors a resource, and signals each change.
func follow[T runtime.Object](ctx context.Context, client rest.Interface, resource string, example T, selector fields.Selector, changed chan<- struct{}) (list func() []T, synced func() bool) {
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector),
		ObjectType:    example,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, object any) { signal(object) }, DeleteFunc: signal},
	})
	go controller.RunWithContext(ctx)
	return func() []T {
		var objects []T
		for _, object := range store.List() {
			objects = append(objects, object.(T))
		}
		return objects
	}, controller.HasSynced
}

// leave removes the rules if the addon is going, or they would cut the selected pods off for good. Across a
// mere restart they stay, so that no forbidden connection slips through.
func (g *guard) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	addon, err := g.client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, config.AddonNetworkPolicies, metav1.GetOptions{})
	// The addon's account and roles go together with its DaemonSet.
	gone := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
	if gone || err == nil && addon.DeletionTimestamp != nil {
		slog.Info("removing the rules, as the addon is gone")
		return removeRules()
	}
	return nil
}
