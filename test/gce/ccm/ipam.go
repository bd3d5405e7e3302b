package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	listers "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider-gcp/providers/gce"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	nodeutil "k8s.io/component-helpers/node/util"
	managerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"
)

// ipam stands in for the image's node IPAM. Like that, it never changes a range that a Node has.
type ipam struct {
	// maskSize is 0 where the kube-controller-manager allocates.
	maskSize int
	config   *config.CompletedConfig
	cloud    *gce.Cloud
	nodes    listers.NodeLister
	// given counts the blocks that have been handed out or passed over, so that none is used twice.
	given uint32
}

func (i *ipam) construct(_ app.ControllerInitContext, completed *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, _ managerapp.ControllerContext) (controller.Interface, bool, error) {
		if i.maskSize == 0 {
			return nil, false, nil
		}
		nodes := completed.SharedInformers.Core().V1().Nodes()
		i.config, i.cloud, i.nodes = completed, cloud.(*gce.Cloud), nodes.Lister()
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			if nodes.Informer().HasSynced() {
				i.sync(ctx)
			}
		}, 200*time.Millisecond)
		return nil, true, nil
	}
}

func (i *ipam) sync(ctx context.Context) {
	nodes, _ := i.nodes.List(labels.Everything())
	for _, node := range nodes {
		var err error
		if i.config.ComponentConfig.KubeCloudShared.CIDRAllocatorType == "CloudAllocator" {
			err = i.giveAlias(ctx, node)
		} else if node.Spec.PodCIDR == "" {
			err = i.assign(ctx, node, i.freeBlock(nodes))
		}
		if err != nil {
			klog.ErrorS(err, "No pod range", "node", node.Name)
		}
	}
}

func (i *ipam) giveAlias(ctx context.Context, node *v1.Node) error {
	_, unavailable := nodeutil.GetNodeCondition(&node.Status, v1.NodeNetworkUnavailable)
	if node.Spec.ProviderID == "" || node.Spec.PodCIDR != "" && unavailable != nil && unavailable.Status == v1.ConditionFalse {
		return nil
	}
	ranges, err := i.cloud.AliasRangesByProviderID(node.Spec.ProviderID)
	if len(ranges) == 0 {
		return errors.Join(err, errors.New("the instance shows no alias range"))
	}
	if err := i.assign(ctx, node, ranges[0]); err != nil {
		return err
	}
	return nodeutil.SetNodeCondition(i.config.Client, types.NodeName(node.Name),
		v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse, Reason: "RouteCreated", LastTransitionTime: metav1.Now()})
}

func (i *ipam) freeBlock(nodes []*v1.Node) string {
	start := binary.BigEndian.Uint32(netip.MustParsePrefix(i.config.ComponentConfig.KubeCloudShared.ClusterCIDR).Addr().AsSlice())
	for {
		address := [4]byte(binary.BigEndian.AppendUint32(nil, start+i.given<<(32-i.maskSize)))
		block := netip.PrefixFrom(netip.AddrFrom4(address), i.maskSize).String()
		if i.given++; !slices.ContainsFunc(nodes, func(node *v1.Node) bool { return node.Spec.PodCIDR == block }) {
			return block
		}
	}
}

func (i *ipam) assign(ctx context.Context, node *v1.Node, block string) error {
	patch := fmt.Appendf(nil, `{"spec": {"podCIDR": %q, "podCIDRs": [%[1]q]}}`, block)
	_, err := i.config.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
