package gcesim

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

const (
	running    = "RUNNING"
	terminated = "TERMINATED"
)

// checkProperties checks what instances and templates have in common.
func (s *Simulator) checkProperties(v *compute.InstanceProperties) *refusal {
	scheduling := cmp.Or(v.Scheduling, &compute.Scheduling{})
	switch {
	case len(v.NetworkInterfaces) != 1 || v.NetworkInterfaces[0].Subnetwork == "":
		return invalid("Invalid value for field 'resource.networkInterfaces'. The simulator needs one, with a subnetwork")
	case len(v.Disks) == 0 || !v.Disks[0].Boot || v.Disks[0].InitializeParams == nil:
		return invalid("Invalid value for field 'resource.disks'. The first must be a new boot disk")
	case (scheduling.Preemptible || len(v.GuestAccelerators) > 0) && scheduling.OnHostMaintenance != "TERMINATE":
		return invalid("Preemptible instances and those with accelerators do not support live migration")
	case scheduling.Preemptible && *cmp.Or(scheduling.AutomaticRestart, new(true)):
		return invalid("Preemptible instances cannot restart automatically")
	}
	for _, account := range v.ServiceAccounts {
		if account.Email == "default" {
			account.Email = DefaultAccount
		}
		for _, scope := range account.Scopes {
			if !strings.HasPrefix(scope, "https://www.googleapis.com/auth/") {
				return refuse(http.StatusBadRequest, "serviceAccountScopeInvalid", "The service account scope '%s' is invalid", scope)
			}
		}
	}
	return first(checkOffered("", "machineTypes", path.Base(v.MachineType)), s.checkImage(v.Disks[0].InitializeParams.SourceImage), checkLabels(v.Labels),
		checkTags(cmp.Or(v.Tags, &compute.Tags{}).Items), checkMetadata(cmp.Or(v.Metadata, &compute.Metadata{})))
}

func (s *Simulator) admitTemplate(v *compute.InstanceProperties) *refusal {
	if v == nil {
		return invalid("Required field 'resource.properties' not specified")
	}
	if err := s.checkProperties(v); err != nil {
		return err
	}
	for _, name := range types(&v.MachineType, v.Disks, v.GuestAccelerators) {
		if strings.Contains(*name, "/") {
			return invalid("Invalid value '%s'. A template takes the bare names of types", *name)
		}
	}
	return s.resolve(&v.NetworkInterfaces[0].Network, &v.NetworkInterfaces[0].Subnetwork)
}

// types yields the fields that name a zonal type, each with its collection.
func types(machine *string, disks []*compute.AttachedDisk, accelerators []*compute.AcceleratorConfig) func(func(string, *string) bool) {
	return func(yield func(string, *string) bool) {
		more := yield("machineTypes", machine)
		for _, disk := range disks {
			if disk.InitializeParams != nil && disk.InitializeParams.DiskType != "" {
				more = more && yield("diskTypes", &disk.InitializeParams.DiskType)
			}
		}
		for _, accelerator := range accelerators {
			more = more && yield("acceleratorTypes", &accelerator.AcceleratorType)
		}
	}
}

func (s *Simulator) admitInstance(e *entry, v *compute.Instance) *refusal {
	err := s.checkProperties(&compute.InstanceProperties{
		MachineType: v.MachineType, Disks: v.Disks, NetworkInterfaces: v.NetworkInterfaces, Scheduling: v.Scheduling,
		GuestAccelerators: v.GuestAccelerators, ServiceAccounts: v.ServiceAccounts, Tags: v.Tags, Metadata: v.Metadata,
	})
	for collection, link := range types(&v.MachineType, v.Disks, v.GuestAccelerators) {
		err = first(err, checkZonalType(e, collection, *link))
	}
	if err != nil {
		return err
	}
	err = first(checkImageFits(v.MachineType, v.Disks[0].InitializeParams.SourceImage), s.checkConstraints(v))
	for _, disk := range v.Disks {
		err = first(err, s.checkAttachable(v, disk))
	}
	if err != nil {
		return err
	}
	s.instancePaths[v.Id] = e.path
	v.Status, v.MachineType = "PROVISIONING", linkBase+pathOf(v.MachineType)
	v.Tags, v.Metadata = cmp.Or(v.Tags, &compute.Tags{}), cmp.Or(v.Metadata, &compute.Metadata{})
	v.Metadata.Fingerprint = s.fingerprint()
	return s.connect(e, v.NetworkInterfaces[0])
}

func (s *Simulator) fingerprint() string { return fmt.Sprintf("%020d", s.nextID()) }

func (s *Simulator) connect(e *entry, nic *compute.NetworkInterface) *refusal {
	subnet := lookup[compute.Subnetwork](s, nic.Subnetwork)
	nic.Name, nic.Network = "nic0", subnet.Network
	if err := s.take(nic.Subnetwork, &nic.NetworkIP, e); err != nil {
		return err
	}
	var err *refusal
	for _, alias := range nic.AliasIpRanges {
		at := slices.IndexFunc(subnet.SecondaryIpRanges, func(r *compute.SubnetworkSecondaryRange) bool { return r.RangeName == alias.SubnetworkRangeName })
		bits, malformed := strconv.Atoi(strings.TrimPrefix(alias.IpCidrRange, "/"))
		if at < 0 || malformed != nil {
			err = invalid("Invalid alias range '%s' of '%s'", alias.IpCidrRange, alias.SubnetworkRangeName)
			break
		}
		block, full := s.allocate(nic.Network, subnet.SecondaryIpRanges[at].IpCidrRange, bits, e.path)
		alias.IpCidrRange, err = block.String(), first(err, full)
	}
	if err == nil && len(nic.AccessConfigs) > 0 {
		err = s.take("", &nic.AccessConfigs[0].NatIP, e)
	}
	if err != nil {
		s.release(nic.Network, nic.NetworkIP)
	}
	return err
}

// provision makes an admitted instance's disks and starts it.
func (s *Simulator) provision(v *compute.Instance) *refusal {
	if path.Base(v.MachineType) == s.limits.SoldOut {
		return refuse(http.StatusServiceUnavailable, "zoneResourcePoolExhaustedWithDetails",
			"The zone '%s' does not have enough resources available to fulfill the request.", pathOf(v.Zone))
	}
	if s.limits.Instances > 0 && len(slices.DeleteFunc(all[compute.Instance](s), func(vm *compute.Instance) bool { return vm.Status != running })) >= s.limits.Instances {
		return refuse(http.StatusForbidden, "quotaExceeded", "Quota 'INSTANCES' exceeded.  Limit: %d.0 in region %s.", s.limits.Instances, path.Base(regionOf(pathOf(v.Zone))))
	}
	boot := v.Disks[0]
	disk := s.newEntry(pathOf(v.Zone)+"/disks/"+v.Name, &compute.Disk{
		Labels: boot.InitializeParams.Labels, SizeGb: boot.InitializeParams.DiskSizeGb,
		SourceImage: boot.InitializeParams.SourceImage, Type: boot.InitializeParams.DiskType,
	})
	disk.ready, s.entries[disk.path] = true, disk
	boot.Source, boot.InitializeParams = linkBase+disk.path, nil
	s.powerOn(v)
	return nil
}

// powerOn also counts as a reset. Package vms boots an instance again whenever its start time changes.
func (s *Simulator) powerOn(v *compute.Instance) {
	v.Status, v.LastStartTimestamp = running, s.fingerprint()
	for _, nat := range v.NetworkInterfaces[0].AccessConfigs {
		if nat.NatIP == "" {
			_ = s.take("", &nat.NatIP, s.entries[pathOf(v.SelfLink)])
		}
	}
}

// powerOff takes an external address away unless it is reserved.
func (s *Simulator) powerOff(v *compute.Instance) {
	v.Status = terminated
	for _, nat := range v.NetworkInterfaces[0].AccessConfigs {
		s.release("", nat.NatIP)
		if key := (lease{"", nat.NatIP}); s.leases[key] != "" {
			s.leases[key] = pathOf(v.SelfLink)
		} else {
			nat.NatIP = ""
		}
	}
}

func (s *Simulator) dropInstance(v *compute.Instance) {
	nic := v.NetworkInterfaces[0]
	s.release(nic.Network, nic.NetworkIP)
	for _, alias := range nic.AliasIpRanges {
		s.release(nic.Network, alias.IpCidrRange)
	}
	for _, nat := range nic.AccessConfigs {
		s.release("", nat.NatIP)
	}
	for _, disk := range v.Disks {
		if disk.AutoDelete {
			delete(s.entries, pathOf(disk.Source))
		}
	}
	for _, group := range s.groups {
		delete(group.members, pathOf(v.SelfLink))
	}
}

func (s *Simulator) serveInstance(r *request, e *entry, v *compute.Instance) (any, *refusal) {
	nic := v.NetworkInterfaces[0]
	switch r.verb {
	case "stop":
		return s.change(r, e, func() { s.powerOff(v); s.repairGroups() }), nil
	case "start", "reset":
		return s.change(r, e, func() {
			if (v.Status == running) == (r.verb == "reset") {
				s.powerOn(v)
			}
		}), nil
	case "setMetadata":
		metadata := decode[compute.Metadata](r)
		if metadata.Fingerprint != v.Metadata.Fingerprint {
			return nil, refuse(http.StatusPreconditionFailed, "conditionNotMet", "Supplied fingerprint does not match current metadata fingerprint.")
		}
		if err := checkMetadata(metadata); err != nil {
			return nil, err
		}
		metadata.Fingerprint = s.fingerprint()
		return s.change(r, e, func() { v.Metadata = metadata }), nil
	case "deleteAccessConfig":
		if len(nic.AccessConfigs) == 0 || nic.AccessConfigs[0].Name != r.query.Get("accessConfig") {
			return nil, invalid("Invalid value for field 'accessConfig': '%s'", r.query.Get("accessConfig"))
		}
		address := nic.AccessConfigs[0].NatIP
		return s.change(r, e, func() { s.release("", address); nic.AccessConfigs = nil }), nil
	case "addAccessConfig":
		if len(nic.AccessConfigs) > 0 {
			return nil, invalid("At most one access config is supported")
		}
		nat := decode[compute.AccessConfig](r)
		return s.start(r, e.path, func() *refusal {
			err := s.take("", &nat.NatIP, e)
			if err == nil {
				nic.AccessConfigs = []*compute.AccessConfig{nat}
			}
			return err
		}, nil), nil
	case "attachDisk":
		return s.attachDisk(r, e, v)
	case "getSerialPortOutput", "getGuestAttributes":
		return s.serveGuest(r, e, v)
	}
	return nil, unsupported(r)
}

// Attributes returns an instance's metadata.
func Attributes(v *compute.Instance) map[string]string {
	values := map[string]string{}
	for _, item := range v.Metadata.Items {
		values[item.Key] = *cmp.Or(item.Value, new(string))
	}
	return values
}

func (s *Simulator) serveGuest(r *request, e *entry, v *compute.Instance) (any, *refusal) {
	var console []byte
	var attributes map[string]string
	if guests := s.options.Guests; guests != nil {
		console, _ = guests.Console(v.Id)
		attributes = guests.Attributes(v.Id)
	}
	if r.verb == "getSerialPortOutput" {
		if v.Status != running {
			return nil, notReady(e.path)
		}
		return &compute.SerialPortOutput{Contents: string(console), Next: int64(len(console))}, nil
	}
	if !strings.EqualFold(Attributes(v)["enable-guest-attributes"], "true") {
		return nil, refuse(http.StatusBadRequest, "conditionNotMet", "Guest attributes endpoint access is disabled.")
	}
	key := r.query.Get("variableKey")
	value, ok := attributes[key]
	if !ok {
		return nil, notFound(e.path + "/guestAttributes/" + key)
	}
	return &compute.GuestAttributes{VariableKey: key, VariableValue: value}, nil
}
