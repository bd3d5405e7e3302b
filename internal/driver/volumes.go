package driver

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
)

// settleVolumes passes the reclaim policies on to the provider, while the API can still tell them.
func (s *session) settleVolumes(ctx context.Context) error {
	condemned, retained, err := s.sortVolumes(ctx)
	if err != nil || len(condemned)+len(retained) == 0 {
		return err
	}
	return s.provider.(cloud.VolumeKeeper).SettleVolumes(ctx, condemned, retained)
}

// sortVolumes splits the provider's volumes by their reclaim policy. One of which the API says nothing is in neither list.
func (s *session) sortVolumes(ctx context.Context) (condemned, retained []string, err error) {
	keeper, ok := s.provider.(cloud.VolumeKeeper)
	if !ok || s.state == nil || s.state.Network.Server == "" {
		return nil, nil, nil
	}
	open, err := keeper.Volumes(ctx)
	if err != nil || len(open) == 0 {
		return nil, nil, err
	}
	volumes, err := s.persistentVolumes(ctx)
	if err != nil {
		progress.Warnf(ctx, "the API does not tell the volumes' reclaim policies, so none is deleted: %v", err)
		return nil, nil, context.Cause(ctx)
	}
	for _, volume := range volumes {
		switch name := storageOf(volume); {
		case !slices.Contains(open, name):
		case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
			condemned = append(condemned, name)
		default:
			retained = append(retained, name)
		}
	}
	// Two PersistentVolumes may name one disk.
	return filter(condemned, func(name string) bool { return !slices.Contains(retained, name) }), retained, nil
}

func (s *session) persistentVolumes(ctx context.Context) ([]corev1.PersistentVolume, error) {
	cluster, err := s.observe()
	if err != nil {
		return nil, err
	}
	list, err := cluster.API.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// storageOf returns the provider's name of a volume.
func storageOf(volume corev1.PersistentVolume) string {
	switch source := volume.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		return path.Base(source.CSI.VolumeHandle)
	case source.GCEPersistentDisk != nil:
		return source.GCEPersistentDisk.PDName
	}
	return ""
}
