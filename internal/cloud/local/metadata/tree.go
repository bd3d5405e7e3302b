package metadata

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The three kinds of directory. Anything else in a tree is a value.
type (
	// fields have fixed names, which JSON spells in camel case.
	fields map[string]any
	// entries have names that the user chose.
	entries map[string]any
	list    []any
)

func (f fields) MarshalJSON() ([]byte, error) {
	renamed := make(map[string]any, len(f))
	for name, value := range f {
		words := strings.Split(name, "-")
		for i := 1; i < len(words); i++ {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
		renamed[strings.Join(words, "")] = value
	}
	return json.Marshal(renamed)
}

func (s *Server) tree(i Instance, withGuest bool) fields {
	project := fmt.Sprintf("projects/%d/", s.project.Number)
	nic := fields{"ip": i.Address.String(), "network": project + "networks/" + i.Network, "ip-aliases": list{}, "access-configs": list{}}
	if i.ExternalAddress.IsValid() {
		nic["access-configs"] = list{fields{"external-ip": i.ExternalAddress.String(), "type": "ONE_TO_ONE_NAT"}}
	}
	if i.AliasRange.IsValid() {
		nic["ip-aliases"] = list{i.AliasRange.String()}
	}
	instance := fields{
		"id":                 i.ID,
		"name":               i.Name,
		"hostname":           fmt.Sprintf("%s.%s.c.%s.internal", i.Name, i.Zone, s.project.ID),
		"zone":               project + "zones/" + i.Zone,
		"machine-type":       project + "machineTypes/" + i.MachineType,
		"attributes":         toEntries(i.Attributes),
		"network-interfaces": list{nic},
		"service-accounts":   entries{"default": fields{"email": i.ServiceAccount}},
	}
	if withGuest {
		instance["guest-attributes"] = guestTree(GuestAttributes(i.GuestFile))
	}
	return fields{
		"instance": instance,
		"project":  fields{"project-id": s.project.ID, "numeric-project-id": s.project.Number, "attributes": toEntries(s.project.Attributes)},
	}
}

func toEntries(values map[string]string) entries {
	all := entries{}
	for name, value := range values {
		all[name] = value
	}
	return all
}

// contents returns what a directory holds, or nil for a value.
func contents(value any) map[string]any {
	switch directory := value.(type) {
	case fields:
		return directory
	case entries:
		return directory
	case list:
		numbered := map[string]any{}
		for i, element := range directory {
			numbered[strconv.Itoa(i)] = element
		}
		return numbered
	}
	return nil
}

func isDirectory(value any) bool { return contents(value) != nil }

func lookup(value any, path string) (any, bool) {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if value = contents(value)[name]; value == nil {
			return nil, false
		}
	}
	return value, true
}

func format(value any, recursive, asJSON bool) (body []byte, contentType string) {
	directory := contents(value)
	if asJSON || recursive && directory != nil {
		body, _ = json.Marshal(value)
		return body, "application/json"
	}
	if directory == nil {
		return fmt.Append(nil, value), "application/text"
	}
	for _, name := range slices.Sorted(maps.Keys(directory)) {
		if isDirectory(directory[name]) {
			name += "/"
		}
		body = fmt.Appendln(body, name)
	}
	return body, "application/text"
}

func serveJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
