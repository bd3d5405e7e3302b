package gce

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// condemnedLabel keeps a claim's reclaim policy on its disk, for a teardown that goes on after the API has gone.
const condemnedLabel = "kube-up-delete"

// isOpenVolume recognises a disk that the cluster's CSI driver made, and that may hold data which is to be kept.
func isOpenVolume(disk object, prefix string) bool {
	return disk.Labels[nodeconfig.ClusterLabel] == prefix && disk.Labels[poolLabel] == "" && disk.Labels[condemnedLabel] == ""
}

func (p *Provider) openVolumes(ctx context.Context) ([]object, error) {
	r, err := p.locate(ctx)
	if err != nil {
		return nil, err
	}
	all, err := p.list(ctx, p.project, disks, "labels."+nodeconfig.ClusterLabel+"="+r.Prefix)
	return slices.DeleteFunc(all, func(disk object) bool { return !isOpenVolume(disk, r.Prefix) }), err
}

// Volumes implements cloud.VolumeKeeper.
func (p *Provider) Volumes(ctx context.Context) (names []string, err error) {
	volumes, err := p.openVolumes(ctx)
	for _, disk := range volumes {
		names = append(names, disk.Name)
	}
	return names, err
}

// SettleVolumes implements cloud.VolumeKeeper.
func (p *Provider) SettleVolumes(ctx context.Context, condemned, retained []string) error {
	volumes, err := p.openVolumes(ctx)
	if err != nil {
		return err
	}
	return each(ctx, volumes, func(ctx context.Context, disk object) error {
		switch {
		case slices.Contains(retained, disk.Name):
			progress.Notef(ctx, "%s stays, and is billed: its reclaim policy is Retain", disk.ref())
			delete(disk.Labels, nodeconfig.ClusterLabel)
		case slices.Contains(condemned, disk.Name):
			disk.Labels[condemnedLabel] = "true"
		default:
			return nil
		}
		if err := p.mutate(ctx, p.relabelCall(ctx, disk)); err != nil && !isNotFound(err) {
			return fmt.Errorf("label %s: %w", disk.ref(), err)
		}
		return nil
	})
}

func (c *client) relabelCall(ctx context.Context, disk object) mutation {
	// No labels at all must be sent too.
	r, always := disk.ref(), []string{"Labels"}
	if r.regional() {
		request := &compute.RegionSetLabelsRequest{Labels: disk.Labels, LabelFingerprint: disk.LabelFingerprint, ForceSendFields: always}
		return c.compute.RegionDisks.SetLabels(r.project, r.place(), r.name, request).Context(ctx).Do
	}
	request := &compute.ZoneSetLabelsRequest{Labels: disk.Labels, LabelFingerprint: disk.LabelFingerprint, ForceSendFields: always}
	return c.compute.Disks.SetLabels(r.project, r.place(), r.name, request).Context(ctx).Do
}

func noteKeptVolumes(ctx context.Context, all []object, prefix string) {
	for _, disk := range all {
		if r := disk.ref(); isOpenVolume(disk, prefix) {
			progress.Warnf(ctx, "a claim's disk stays, and is billed, since the cluster did not say that it may go: gcloud compute disks delete %s --project=%s --%s=%s",
				r.name, r.project, strings.TrimSuffix(strings.Split(r.scope, "/")[0], "s"), r.place())
		}
	}
}
