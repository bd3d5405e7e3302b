package gcesim

import (
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

// zones are all that exist.
func zones() []string {
	return []string{"europe-west1-b", "europe-west1-c", "us-central1-a", "us-central1-b", "us-central1-c"}
}

// SparseZone has only the E2 series, no Hyperdisk and no accelerator.
const SparseZone = "europe-west1-b"

var (
	machineTypePattern = regexp.MustCompile(`^(?:(?:e2|n1|n2|n2d|n4|c3|c4|c4a|g2|t2a)-(?:standard|highmem|highcpu)-(\d+)|e2-(?:micro|small|medium)|(?:(?:e2|n2|n2d)-)?custom-(\d+)-\d+)$`)
	imagePattern       = regexp.MustCompile(`projects/(cos-cloud/global/images/(family/)?cos|ubuntu-os-(gke-)?cloud/global/images/(family/)?ubuntu)-[-a-z0-9]+$`)
)

// familyEnds holds the last month of each image family. Its images are then deprecated, and it is not found.
var familyEnds = map[string]string{
	"cos-117-lts": "2026-09", "cos-121-lts": "2027-03", "cos-125-lts": "2028-02", "cos-129-lts": "2028-07",
	"cos-arm64-121-lts": "2027-03", "cos-arm64-125-lts": "2028-02", "cos-arm64-129-lts": "2028-07",
	"ubuntu-2404-lts-amd64": "2029-04", "ubuntu-2404-lts-arm64": "2029-04",
}

// SetMonth sets the project's calendar, as in 2027-04. It starts at 2026-12, whatever the real date.
func (s *Simulator) SetMonth(month string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.month = month
}

// serveCatalogue answers for what Google provides. It returns nothing for other calls.
func (s *Simulator) serveCatalogue(r *request) (any, *refusal) {
	zone, name := r.params["zone"], path.Base(r.path)
	switch r.method {
	case "compute.projects.get":
		return &compute.Project{Name: Project, DefaultServiceAccount: DefaultAccount, Quotas: s.quotas(globalScope)}, nil
	case "compute.regions.get":
		if !slices.ContainsFunc(zones(), func(zone string) bool { return regionOf("zones/"+zone) == r.path }) {
			return nil, invalid("Invalid value for field 'region': '%s'. Unknown region.", name)
		}
		return &compute.Region{Name: name, Quotas: s.quotas(r.path)}, nil
	case "compute.zones.get":
		return describeZone(zone), nil
	case "compute.zones.list":
		list := &compute.ZoneList{}
		matches, err := parseFilter(r.query.Get("filter"))
		for _, name := range zones() {
			if err == nil && matches(describeZone(name)) {
				list.Items = append(list.Items, describeZone(name))
			}
		}
		return list, err
	case "compute.machineTypes.get":
		return &compute.MachineType{Name: name, GuestCpus: cpusOf(name), IsSharedCpu: cpusOf(name) == 0}, checkOffered(zone, "machineTypes", name)
	case "compute.diskTypes.get":
		return &compute.DiskType{Name: name}, checkOffered(zone, "diskTypes", name)
	case "compute.acceleratorTypes.get":
		return &compute.AcceleratorType{Name: name}, checkOffered(zone, "acceleratorTypes", name)
	case "compute.images.get", "compute.images.getFromFamily":
		return &compute.Image{Name: name, Architecture: imageArchitecture(name)}, s.checkImage("projects/" + r.params["project"] + "/" + r.path)
	}
	return nil, nil
}

func describeZone(name string) *compute.Zone {
	return &compute.Zone{Name: name, Status: "UP", SelfLink: linkBase + "zones/" + name, Region: linkBase + regionOf("zones/"+name)}
}

// checkOffered fails unless a zone has a type. With no zone, any may have it.
func checkOffered(zone, collection, name string) *refusal {
	var anywhere, everywhere bool
	switch collection {
	case "machineTypes":
		anywhere, everywhere = machineTypePattern.MatchString(name), seriesOf(name) == "e2"
	case "diskTypes":
		anywhere = slices.Contains([]string{"pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced", "local-ssd"}, name)
		everywhere = name != "hyperdisk-balanced"
	case "acceleratorTypes":
		anywhere = name == "nvidia-tesla-t4" || name == "nvidia-l4"
	}
	if !anywhere || zone == SparseZone && !everywhere {
		return notFound(path.Join("zones", zone, collection, name))
	}
	return nil
}

func seriesOf(machineType string) string {
	series, _, _ := strings.Cut(path.Base(machineType), "-")
	return series
}

// cpusOf is 0 for a type with a shared core.
func cpusOf(machineType string) (count int64) {
	if match := machineTypePattern.FindStringSubmatch(path.Base(machineType)); match != nil {
		count, _ = strconv.ParseInt(match[1]+match[2], 10, 64)
	}
	return count
}

// checkDiskFits takes names or links.
func checkDiskFits(machineType, diskType string) *refusal {
	machineType, diskType = path.Base(machineType), path.Base(diskType)
	refused := "hyperdisk-"
	switch seriesOf(machineType) {
	case "n4", "c4", "c4a":
		refused = "pd-"
	case "c3", "g2":
		refused = "pd-standard"
	}
	if strings.HasPrefix(diskType, refused) {
		return refuse(http.StatusBadRequest, "badRequest", "%s disk type cannot be used by %s machine type.", diskType, machineType)
	}
	return nil
}

func (s *Simulator) checkImage(link string) *refusal {
	if !imagePattern.MatchString(link) || strings.Contains(link, "/family/") && familyEnds[path.Base(link)] < s.month {
		return refuse(http.StatusNotFound, "notFound", "The resource '%s' was not found", link)
	}
	return nil
}

func imageArchitecture(link string) string {
	if strings.Contains(link, "arm64") {
		return "ARM64"
	}
	return "X86_64"
}

func checkImageFits(machineType, image string) *refusal {
	if series := seriesOf(machineType); (series == "t2a" || series == "c4a") != (imageArchitecture(image) == "ARM64") {
		return invalid("The architecture of the boot disk (%s) is not that of the machine type %s", imageArchitecture(image), path.Base(machineType))
	}
	return nil
}
