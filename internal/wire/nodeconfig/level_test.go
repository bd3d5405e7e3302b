package nodeconfig_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/addons"
)

// fields lists the JSON path and kind of every value below a type.
func fields(path string, t reflect.Type) (found []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return fields(path, t.Elem())
	case reflect.Slice, reflect.Map:
		return fields(path+"[]", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case name == "" && field.Anonymous:
				found = append(found, fields(path, field.Type)...)
			case name == "" && field.IsExported():
				found = append(found, fields(path+"."+field.Name, field.Type)...)
			case name != "-" && field.IsExported():
				found = append(found, fields(path+"."+name, field.Type)...)
			}
		}
	}
	if found == nil {
		return []string{path + " " + t.Kind().String()}
	}
	return found
}

// Each level's file lists the fields that it added. A released level's file never changes.
func TestNewFieldsRaiseTheLevel(t *testing.T) {
	var recorded []string
	for level := range nodeconfig.Level + 1 {
		text, err := os.ReadFile(fmt.Sprintf("testdata/level-%d.txt", level))
		if err != nil {
			t.Fatalf("each level needs a file of the fields that it adds: %v", err)
		}
		recorded = append(recorded, strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })...)
	}
	current := slices.Concat(fields("config", reflect.TypeFor[nodeconfig.NodeConfig]()), fields("private", reflect.TypeFor[nodeconfig.Private]()))
	// Masters render the addons, and skip a name that they do not know.
	for _, addon := range addons.Catalogue() {
		current = append(current, "addon "+addon.Name)
	}
	for _, field := range current {
		if !slices.Contains(recorded, field) {
			t.Errorf("agents of level %d would ignore a field: raise Level, and put %q in testdata/level-%d.txt", nodeconfig.Level, field, nodeconfig.Level+1)
		}
	}
	for _, field := range recorded {
		if !slices.Contains(current, field) {
			t.Errorf("%q is gone, but older agents have stored it and newer ones must read it", field)
		}
	}
}
