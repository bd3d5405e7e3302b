package flags

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Generated holds kube-up's own flags by name.
type Generated struct {
	// Defaults give way to the user's flags. An empty one is left out.
	Defaults map[string]string
	// Fixed are those that the cluster cannot work without; the user's are refused. An empty one is left out.
	Fixed map[string]string
}

// Layer is the flags of one setting.
type Layer struct {
	Setting string
	Words   []string
}

// Merge lays each layer over the generated flags and the layers before it, and sorts the result by name.
//
// A layer's flags replace earlier ones of the same name, and keep their repeats. Lists of keys, such as
// --feature-gates, merge by key instead. Each warning names a flag of the user's that takes no effect.
func Merge(generated Generated, layers ...Layer) (merged List, warnings []string) {
	byName := map[string]List{}
	for _, values := range []map[string]string{generated.Defaults, generated.Fixed} {
		for name, value := range values {
			if value != "" {
				byName[name] = List{{Name: name, Value: value}}
			}
		}
	}
	setBy := map[string]string{}
	for _, layer := range layers {
		given := Parse(layer.Words)
		for _, name := range given.names() {
			value, _ := given.Get(name)
			current, _ := byName[name].Get(name)
			_, fixed := generated.Fixed[name]
			switch {
			case fixed:
				if value != current {
					warnings = append(warnings, fmt.Sprintf("%s: --%s is ignored, because the cluster depends on kube-up's own choice", layer.Setting, name))
				}
			case itemKey(name) != nil:
				byName[name] = append(byName[name], given.named(name)...)
			default:
				if earlier, ok := setBy[name]; ok && value != current {
					warnings = append(warnings, fmt.Sprintf("%s: --%s is overridden by %s", earlier, name, layer.Setting))
				}
				byName[name], setBy[name] = given.named(name), layer.Setting
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		merged = append(merged, combine(byName[name])...)
	}
	return merged, warnings
}

// itemKey returns what identifies an item in a flag that merges by key, or nil for any other flag.
func itemKey(name string) func(item string) string {
	switch name {
	case "feature-gates", "runtime-config", "node-labels":
		return func(item string) string {
			key, _, _ := strings.Cut(item, "=")
			return strings.TrimSpace(key)
		}
	case "register-with-taints":
		return func(item string) string {
			pair, effect, _ := strings.Cut(item, ":")
			key, _, _ := strings.Cut(pair, "=")
			return key + ":" + effect
		}
	}
	return nil
}

// combine folds the repeats of a list flag into one flag, and leaves other flags as they are.
func combine(repeats List) List {
	if len(repeats) == 0 {
		return nil
	}
	name := repeats[0].Name
	key := itemKey(name)
	if key == nil && name != "controllers" && name != "enable-admission-plugins" {
		return repeats
	}
	var items []string
	for _, flag := range repeats {
		for item := range strings.SplitSeq(flag.Value, ",") {
			if strings.TrimSpace(item) == "" {
				continue
			}
			if i := slices.IndexFunc(items, func(old string) bool { return key != nil && key(old) == key(item) }); i >= 0 {
				items[i] = item
			} else {
				items = append(items, item)
			}
		}
	}
	if key != nil && len(items) == 0 {
		return nil
	}
	return List{{Name: name, Value: strings.Join(items, ",")}}
}
