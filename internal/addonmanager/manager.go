// Package addonmanager keeps a folder of manifests installed in a cluster: it applies them in order, repairs
// drift, prunes what it installed and is no longer wanted, and publishes each addon's health.
package addonmanager

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// LeaseName names the lease in kube-system that the working manager holds.
const LeaseName = "kube-up-addons"

// Main runs `kube-up internal addon-manager` until the context ends.
func Main(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("addon-manager", flag.ContinueOnError)
	kubeconfig := flags.String("kubeconfig", "", "the `file` that says how to reach the cluster")
	dir := flags.String("dir", "", "the `folder` of addons")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *kubeconfig == "" || *dir == "" || flags.NArg() > 0 {
		return errors.New("usage: addon-manager --kubeconfig=FILE --dir=FOLDER")
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return fmt.Errorf("read --kubeconfig: %w", err)
	}
	return Run(ctx, config, *dir, "", slog.New(slog.NewTextHandler(os.Stderr, nil)))
}

// Run reconciles a folder whenever it holds the cluster's lease, until the context ends. The identity defaults to
// one per host, so that a restarted manager finds the lease its own and starts at once.
func Run(ctx context.Context, config *rest.Config, dir, identity string, log *slog.Logger) error {
	if identity == "" {
		host, err := os.Hostname()
		if err != nil {
			return err
		}
		identity = host + "_" + FieldManager
	}
	c, err := newClient(config)
	if err != nil {
		return err
	}
	defer c.close()
	leases, err := coordinationv1.NewForConfig(withoutRateLimit(config))
	if err != nil {
		return err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: LeaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	for awaitAPI(ctx, lock, log) {
		if err := lead(ctx, lock, func(ctx context.Context) { newReconciler(c, log).run(ctx, dir) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitAPI keeps the election's first attempt from failing, as its second comes seconds later.
func awaitAPI(ctx context.Context, lock resourcelock.Interface, log *slog.Logger) bool {
	for reported := ""; ctx.Err() == nil; sleep(ctx, firstRetry) {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		_, _, err := lock.Get(limited)
		cancel()
		if err == nil || apierrors.IsNotFound(err) {
			return true
		}
		if err.Error() != reported {
			reported = err.Error()
			log.Info("waiting for the API server", "reason", err)
		}
	}
	return false
}

// lead waits for the lease, and works until it is lost.
func lead(ctx context.Context, lock resourcelock.Interface, work func(context.Context)) error {
	elected, ended := make(chan context.Context, 1), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:            lock,
		LeaseDuration:   15 * time.Second,
		RenewDeadline:   10 * time.Second,
		RetryPeriod:     3 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() { close(ended) },
		},
	})
	if err != nil {
		return err
	}
	go elector.Run(ctx)
	select {
	case term := <-elected:
		work(term)
		<-ended
	case <-ended:
	}
	return nil
}
