//go:build linux

package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/containerd/api/services/leases/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	criNamespace = "k8s.io"
	// layerLease has one name, so that the next change finds what a killed agent left.
	layerLease = "kube-up-layers"
	// maxAnswerSize is the limit that ctr and the kubelet have.
	maxAnswerSize = 16 << 20
)

// containerdConn serves where ctr would take a process for each layer.
type containerdConn struct{ *grpc.ClientConn }

// dialContainerd also returns the context for the connection's calls.
func dialContainerd(ctx context.Context) (context.Context, containerdConn, error) {
	conn, err := grpc.NewClient("unix://"+nodeconfig.ContainerdSocket,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerSize)))
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", criNamespace), containerdConn{conn}, err
}

func (c containerdConn) dropLease(ctx context.Context) {
	_, _ = leases.NewLeasesClient(c).Delete(ctx, &leases.DeleteRequest{ID: layerLease})
}

// withLease has containerd's garbage collector spare what use makes or claims, until it returns.
func withLease(ctx context.Context, use func(context.Context, containerdConn) error) error {
	ctx, containerd, err := dialContainerd(ctx)
	if err != nil {
		return err
	}
	defer containerd.Close()
	containerd.dropLease(ctx)
	expiry := map[string]string{"containerd.io/gc.expire": time.Now().Add(imageChangeLimit).Format(time.RFC3339)}
	if _, err := leases.NewLeasesClient(containerd).Create(ctx, &leases.CreateRequest{ID: layerLease, Labels: expiry}); err != nil {
		return fmt.Errorf("asking containerd for a lease: %w", err)
	}
	defer containerd.dropLease(ctx)
	return use(metadata.AppendToOutgoingContext(ctx, "containerd-lease", layerLease), containerd)
}
