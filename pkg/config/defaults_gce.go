package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kube-up/kube-up/internal/base/gceseries"
)

const (
	defaultZone        = "us-central1-b"
	defaultMachineType = "e2-standard-2"
)

// byWorkers returns values[n], where n counts the thresholds that workers exceeds.
func byWorkers[T any](workers int, thresholds []int, values ...T) T {
	for i, threshold := range thresholds {
		if workers <= threshold {
			return values[i]
		}
	}
	return values[len(thresholds)]
}

func (s *Spec) deriveGCE() {
	gce, workers := &s.GCE, s.Workers()
	setDefault(&gce.Zone, cmp.Or(s.Masters.Zone, defaultZone))
	setDefault(&gce.NetworkProject, gce.Project)
	setDefault(&gce.ClusterName, s.Prefix)
	setDefault(&gce.Network, "default")
	setDefault(&gce.Subnetwork, s.defaultSubnetwork())
	setDefault(&gce.MaxInstancesPerGroup, 1000)

	masterCPUs := byWorkers(workers, []int{10, 50, 100, 500}, 2, 4, 8, 16, 32)
	setDefault(&s.Masters.MachineType, fmt.Sprintf("e2-standard-%d", masterCPUs))
	for _, pool := range s.poolsByPath() {
		setDefault(&pool.MachineType, defaultMachineType)
		pool.deriveCustomType()
	}

	masters, nodes := gceseries.Of(s.Masters.MachineType), gceseries.Of(s.Nodes.MachineType)
	setDefault(&gce.MasterDataDiskType, masters.EtcdDisk())
	setDefault(&gce.MasterDataDiskGB, byWorkers[int64](workers, []int{500, 3000}, 20, 100, 200))
	gce.Master.derive(masters, byWorkers[int64](workers, []int{500, 3000}, 20, 100, 500), "storage-ro", "compute-rw", "monitoring", "logging-write")
	gce.Node.derive(nodes, 100, "monitoring", "logging-write", "storage-ro")
}

func (s *Spec) defaultSubnetwork() string {
	switch {
	case s.GCE.CustomNetwork:
		return s.GCE.Network + "-custom-subnet"
	case s.Network.IPAliases:
		return s.Prefix + "-subnet-default"
	}
	return ""
}

func (m *GCEMachine) derive(series gceseries.Series, diskGB int64, scopes ...string) {
	setDefault(&m.OS, "cos")
	family, project := "cos-129-lts", "cos-cloud"
	if m.OS == "ubuntu" {
		family, project = "ubuntu-2404-lts-"+series.Architecture(), "ubuntu-os-cloud"
	} else if series.Architecture() == "arm64" {
		family = "cos-arm64-129-lts"
	}
	if m.Image == "" {
		setDefault(&m.ImageFamily, family)
	}
	setDefault(&m.ImageProject, project)
	setDefault(&m.DiskType, series.BootDisk())
	setDefault(&m.DiskGB, diskGB)
	setDefault(&m.ServiceAccount, "default")
	if len(m.Scopes) == 0 {
		m.Scopes = scopes
	}
}

// deriveCustomType asks GCE for an explicit size in the only way it has: as a custom type of the pool's family.
func (p *Pool) deriveCustomType() {
	milliCPU, memory, err := p.Size()
	if err != nil || p.CPU == "" && p.Memory == "" || !fitsCustomType(milliCPU, memory) {
		return
	}
	setDefault(&p.CPU, fmt.Sprint(milliCPU/1000))
	setDefault(&p.Memory, fmt.Sprint(memory/mebibyte, "Mi"))
	family, _, _ := strings.Cut(p.MachineType, "-")
	p.MachineType = fmt.Sprintf("custom-%d-%d", milliCPU/1000, memory/mebibyte)
	if family != "n1" && family != "custom" {
		p.MachineType = family + "-" + p.MachineType
	}
}

func fitsCustomType(milliCPU, memory int64) bool {
	return milliCPU%1000 == 0 && memory%(256*mebibyte) == 0
}
