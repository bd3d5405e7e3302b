package strictyaml

import (
	"reflect"
	"strings"
)

type field struct {
	name  string
	index []int
	// optional fields may be empty, and are left out of a file when they are.
	optional bool
	// merged maps, tagged `merge:"keys"`, keep the keys that a document does not mention.
	merged bool
}

func fieldsOf(structType reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(structType) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		fields = append(fields, field{name, f.Index, strings.Contains(options, "omit"), f.Tag.Get("merge") == "keys"})
	}
	return fields
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
