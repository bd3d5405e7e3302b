package ccm

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	volumeutil "k8s.io/component-helpers/storage/volume"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

func (p *provisioner) syncVolume(ctx context.Context, name cache.ObjectName) error {
	volume, err := p.caches.Core().V1().PersistentVolumes().Lister().Get(name.Name)
	if err != nil || !needsReclaiming(volume) && !needsLettingGo(volume) {
		return utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	// Data is never deleted on the word of a cache: the policy may just have changed to Retain.
	volumes := p.client.CoreV1().PersistentVolumes()
	if volume, err = volumes.Get(ctx, name.Name, metav1.GetOptions{}); err != nil {
		return utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	if needsReclaiming(volume) {
		if err := p.removeFolder(ctx, volume); err != nil {
			p.events.Event(volume, v1.EventTypeWarning, "VolumeFailedDelete", err.Error())
			return err
		}
		if volume.DeletionTimestamp == nil {
			// The deletion brings the volume back here, to lose its finalizer.
			return utilerrors.FilterOut(volumes.Delete(ctx, volume.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &volume.UID}}), apierrors.IsNotFound)
		}
	}
	if needsLettingGo(volume) {
		volume.Finalizers = slices.DeleteFunc(volume.Finalizers, func(finalizer string) bool { return finalizer == folderFinalizer })
		_, err = volumes.Update(ctx, volume, metav1.UpdateOptions{})
	}
	return utilerrors.FilterOut(err, apierrors.IsNotFound)
}

func needsReclaiming(volume *v1.PersistentVolume) bool {
	return volume.Annotations[volumeutil.AnnDynamicallyProvisioned] == provisionerName &&
		volume.Status.Phase == v1.VolumeReleased && volume.Spec.ClaimRef != nil &&
		volume.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete
}

func needsLettingGo(volume *v1.PersistentVolume) bool {
	return volume.DeletionTimestamp != nil && volume.Status.Phase != v1.VolumeBound && slices.Contains(volume.Finalizers, folderFinalizer)
}

func (p *provisioner) removeFolder(ctx context.Context, volume *v1.PersistentVolume) error {
	instance, source := volume.Annotations[instanceAnnotation], volume.Spec.Local
	if instance == "" || source == nil || path.Dir(source.Path) != nodeconfig.VolumeDir {
		return fmt.Errorf("%s did not make this volume's folder: set the reclaim policy to Retain and delete the volume", provisionerName)
	}
	if _, err := findInstance(ctx, p.cloud, instance); errors.Is(err, cloudprovider.InstanceNotFound) {
		return nil // The folder went with the disk.
	} else if err != nil {
		return err
	}
	return p.cloud.DeleteVolume(ctx, instance, path.Base(source.Path))
}
