package gce

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/gceseries"
	"github.com/kube-up/kube-up/pkg/config"
)

// offer is a type that a zone must have, and the setting that asks for it.
type offer struct{ zone, what, name, setting string }

const (
	machineType     = "machine type"
	diskType        = "disk type"
	acceleratorType = "accelerator type"
)

func (l *layout) offers() (all []offer) {
	for _, pool := range l.spec.AllPools() {
		add := func(what, name, setting string) {
			if !slices.ContainsFunc(all, func(o offer) bool { return o == offer{l.zone(pool), what, name, o.setting} }) {
				all = append(all, offer{l.zone(pool), what, name, setting})
			}
		}
		if pool.Name == config.MasterPool {
			add(machineType, pool.MachineType, "masters.machineType (MASTER_SIZE)")
			add(diskType, l.spec.GCE.MasterDataDiskType, "gce.masterDataDiskType (MASTER_DISK_TYPE)")
		} else {
			add(machineType, pool.MachineType, "the machineType of pool "+pool.Name+" (NODE_SIZE)")
		}
		add(diskType, l.bootDiskType(pool), settingsPath(pool)+".diskType")
		for _, name := range slices.Sorted(maps.Keys(l.settings(pool).Accelerators)) {
			add(acceleratorType, name, settingsPath(pool)+".accelerators")
		}
	}
	return all
}

func settingsPath(pool config.Pool) string {
	if pool.Name == config.MasterPool {
		return "gce.master"
	}
	return "gce.node"
}

func (d *diagnosis) checkCatalogue(ctx context.Context) (found findings) {
	byZone := map[string][]offer{}
	for _, o := range d.offers() {
		byZone[o.zone] = append(byZone[o.zone], o)
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		found = append(found, d.checkZone(ctx, zone, byZone[zone])...)
	}
	return found
}

func (d *diagnosis) checkZone(ctx context.Context, zone string, offers []offer) (found findings) {
	name, project := "zone "+zone, d.project
	if _, err := read(ctx, d.client, d.compute.Zones.Get(project, zone).Context(ctx).Do); isUnknown(err) {
		return failed(name, statementOf(err), "set gce.zone (KUBE_GCE_ZONE) to one of: gcloud compute zones list --project="+project)
	}
	var names []string
	for _, o := range offers {
		get := map[string]call[any]{
			machineType:     untyped(d.compute.MachineTypes.Get(project, zone, o.name).Context(ctx).Do),
			diskType:        untyped(d.compute.DiskTypes.Get(project, zone, o.name).Context(ctx).Do),
			acceleratorType: untyped(d.compute.AcceleratorTypes.Get(project, zone, o.name).Context(ctx).Do),
		}[o.what]
		if _, err := read(ctx, d.client, get); isUnknown(err) {
			found = append(found, failed(name, fmt.Sprintf("it has no %s %s", o.what, o.name), fmt.Sprintf("choose another zone, or set %s to one of: gcloud compute %ss list --project=%s --filter=zone:%s",
				o.setting, strings.ReplaceAll(o.what, " ", "-"), project, zone))...)
		} else if err != nil {
			return append(found, d.unanswered(name, err)...)
		}
		names = append(names, o.name)
	}
	if found == nil {
		return passed(name, "it has %s", strings.Join(names, ", "))
	}
	return found
}

// isUnknown also covers a name that the API refuses to look for.
func isUnknown(err error) bool { return isNotFound(err) || refused(err, http.StatusBadRequest) }

func (d *diagnosis) checkImages(ctx context.Context) (found findings) {
	var seen []string
	for _, pool := range d.layout.spec.AllPools() {
		if link := d.image(pool); !slices.Contains(seen, link) {
			seen, found = append(seen, link), append(found, d.checkImage(ctx, pool)...)
		}
	}
	return found
}

func (d *diagnosis) checkImage(ctx context.Context, pool config.Pool) findings {
	link := d.image(pool)
	project, name := parseRef(link).project, path.Base(link)
	get := d.compute.Images.Get(project, name).Context(ctx).Do
	if strings.Contains(link, "/family/") {
		get = d.compute.Images.GetFromFamily(project, name).Context(ctx).Do
	}
	variable := "KUBE_GCE_" + strings.ToUpper(strings.TrimPrefix(settingsPath(pool), "gce.")) + "_IMAGE"
	remedy := fmt.Sprintf("set %s.imageFamily or .image (%s) to one of: gcloud compute images list --project=%s --no-standard-images", settingsPath(pool), variable, project)
	switch image, err := read(ctx, d.client, get); {
	case isUnknown(err):
		return failed("image", link+" does not exist, or has reached its end", remedy)
	case err != nil:
		return d.unanswered("image", err)
	case image.Architecture != "" && (image.Architecture == "ARM64") != (architecture(pool) == "arm64"):
		return failed("image", fmt.Sprintf("%s: it is for %s, and %s is %s", link, image.Architecture, pool.MachineType, architecture(pool)), remedy)
	}
	return passed("image", "%s", link)
}

// validateDisks refuses a type that the pool's series does not take, which GCE would say only as it makes a machine.
func (l *layout) validateDisks(pool config.Pool) error {
	series := gceseries.Of(pool.MachineType)
	refusal := func(setting, given, usual string) error {
		return fmt.Errorf("pool %s: %s cannot use the disk type %s: set %s to %s, or choose another machine type", pool.Name, pool.MachineType, given, setting, usual)
	}
	if given := l.bootDiskType(pool); series.Refuses(given) {
		return refusal(settingsPath(pool)+".diskType", given, series.BootDisk())
	}
	if given := l.spec.GCE.MasterDataDiskType; pool.Name == config.MasterPool && series.Refuses(given) {
		return refusal("gce.masterDataDiskType", given, series.EtcdDisk())
	}
	return nil
}
