package gcesim

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
)

// The rules that the discovery document gives only in prose.
var (
	namePattern        = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	labelKeyPattern    = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}$`)
	labelValuePattern  = regexp.MustCompile(`^[-_a-z0-9]{0,63}$`)
	metadataKeyPattern = regexp.MustCompile(`^[-_a-zA-Z0-9]{1,128}$`)
)

func checkCommon(e *entry) *refusal {
	if name := field(e.value, "name").String(); !namePattern.MatchString(name) {
		return invalid("Invalid value for field 'resource.name': '%s'. Must be a match of regex '%s'", name, namePattern)
	}
	if field(e.value, "description").Len() > 2048 {
		return invalid("Invalid value for field 'resource.description'. Must be at most 2048 characters")
	}
	if labels := field(e.value, "labels"); labels.IsValid() {
		return checkLabels(labels.Interface().(map[string]string))
	}
	return nil
}

func checkLabels(labels map[string]string) *refusal {
	for key, value := range labels {
		if len(labels) > 64 || !labelKeyPattern.MatchString(key) || !labelValuePattern.MatchString(value) {
			return invalid("Invalid value for field 'resource.labels': '%s=%s'. Label violates format constraints.", key, value)
		}
	}
	return nil
}

func checkTags(tags ...[]string) *refusal {
	for _, tag := range slices.Concat(tags...) {
		if !namePattern.MatchString(tag) {
			return invalid("Invalid value for a network tag: '%s'. Must be a match of regex '%s'", tag, namePattern)
		}
	}
	return nil
}

func checkMetadata(metadata *compute.Metadata) *refusal {
	total, seen := 0, map[string]bool{}
	for _, item := range metadata.Items {
		size := 0
		if item.Value != nil {
			size = len(*item.Value)
		}
		total += len(item.Key) + size
		switch {
		case seen[item.Key] || !metadataKeyPattern.MatchString(item.Key):
			return invalid("Invalid value for field 'resource.metadata': key '%s' is malformed or repeated", item.Key)
		case size > 256<<10 || total > 512<<10:
			return refuse(413, "fieldSizeTooLarge", "Value for field 'resource.metadata' is too large at key '%s'", item.Key)
		}
		seen[item.Key] = true
	}
	return nil
}

// checkZonalType insists on the link of a type that the resource's own zone has.
func checkZonalType(e *entry, collection, link string) *refusal {
	if !strings.HasPrefix(pathOf(link), e.scope()+"/"+collection+"/") {
		return invalid("Invalid value for a field: '%s'. Must be the URL of one of the %s in %s", link, collection, e.scope())
	}
	return checkOffered(path.Base(e.scope()), collection, path.Base(link))
}

func checkFirewall(v *compute.Firewall) *refusal {
	if v.Network == "" || (len(v.Allowed) == 0) == (len(v.Denied) == 0) {
		return invalid("A firewall needs a network, and exactly one of 'allowed' and 'denied'")
	}
	for _, text := range slices.Concat(v.SourceRanges, v.DestinationRanges) {
		if _, err := netip.ParseAddr(strings.Split(text, "/")[0]); err != nil {
			return invalid("Invalid value for field 'resource.sourceRanges': '%s'. Must be a CIDR address range", text)
		}
	}
	for _, allowed := range v.Allowed {
		protocol := strings.ToLower(allowed.IPProtocol)
		if !slices.Contains([]string{"tcp", "udp", "sctp", "icmp", "esp", "ah", "ipip", "all"}, protocol) {
			return invalid("Invalid value for field 'resource.allowed.IPProtocol': '%s'", protocol)
		}
		for _, ports := range allowed.Ports {
			for port := range strings.SplitSeq(ports, "-") {
				if _, err := strconv.ParseUint(port, 10, 16); err != nil || !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
					return invalid("Invalid value for field 'resource.allowed.ports': '%s' for %s", ports, protocol)
				}
			}
		}
	}
	if len(v.SourceRanges)+len(v.SourceTags) == 0 {
		v.SourceRanges = []string{"0.0.0.0/0"}
	}
	return checkTags(v.SourceTags, v.TargetTags)
}
