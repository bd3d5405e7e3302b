package gcesim

import (
	"cmp"
	"net/http"

	"google.golang.org/api/compute/v1"
)

func (s *Simulator) admitDisk(e *entry, v *compute.Disk) *refusal {
	v.Type, v.LabelFingerprint = cmp.Or(v.Type, e.scope()+"/diskTypes/pd-standard"), s.fingerprint()
	return checkZonalType(e, "diskTypes", v.Type)
}

func (s *Simulator) serveDisk(r *request, e *entry, v *compute.Disk) (any, *refusal) {
	if r.verb != "setLabels" {
		return nil, unsupported(r)
	}
	body := decode[compute.ZoneSetLabelsRequest](r)
	if body.LabelFingerprint != v.LabelFingerprint {
		return nil, refuse(http.StatusPreconditionFailed, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed")
	}
	if err := checkLabels(body.Labels); err != nil {
		return nil, err
	}
	return s.change(r, e, func() { v.Labels, v.LabelFingerprint = body.Labels, s.fingerprint() }), nil
}

// checkAttachable takes a disk that is new, or whose link has been resolved.
func (s *Simulator) checkAttachable(vm *compute.Instance, disk *compute.AttachedDisk) *refusal {
	if disk.InitializeParams != nil {
		return checkDiskFits(vm.MachineType, disk.InitializeParams.DiskType)
	}
	return first(s.unused(s.entries[pathOf(disk.Source)]), checkDiskFits(vm.MachineType, lookup[compute.Disk](s, disk.Source).Type))
}

func (s *Simulator) attachDisk(r *request, e *entry, vm *compute.Instance) (any, *refusal) {
	disk := decode[compute.AttachedDisk](r)
	if err := s.resolve(&disk.Source); err != nil {
		return nil, err
	}
	if err := s.checkAttachable(vm, disk); err != nil {
		return nil, err
	}
	return s.change(r, e, func() { vm.Disks = append(vm.Disks, disk) }), nil
}
