// Package flags merges the user's command-line flags into those that kube-up generates for a component.
package flags

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Flag is one flag of a command line. A word that belongs to no flag has no Name.
type Flag struct {
	Name, Value string
	// Bare is true for --name without a value, whose Value is "true".
	Bare bool
}

// String returns the flag as one word.
func (f Flag) String() string {
	switch {
	case f.Name == "":
		return f.Value
	case f.Bare:
		return "--" + f.Name
	}
	return "--" + f.Name + "=" + f.Value
}

// List is a command line, in which a flag may repeat.
type List []Flag

// Parse reads --name, --name=value and --name value. Like Kubernetes, it reads _ in a name as -.
func Parse(words []string) List {
	var list List
	for _, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		name = strings.TrimLeft(strings.ReplaceAll(name, "_", "-"), "-")
		isFlag := strings.HasPrefix(word, "-") && name != "" && (name[0] < '0' || name[0] > '9')
		switch last := len(list) - 1; {
		case isFlag && hasValue:
			list = append(list, Flag{Name: name, Value: value})
		case isFlag:
			list = append(list, Flag{Name: name, Value: "true", Bare: true})
		case last >= 0 && list[last].Bare:
			list[last].Value, list[last].Bare = word, false
		case word != "":
			list = append(list, Flag{Value: word})
		}
	}
	return list
}

// Words returns the command line.
func (l List) Words() []string {
	words := make([]string, len(l))
	for i, flag := range l {
		words[i] = flag.String()
	}
	return words
}

// Get returns the value that a program would end up with.
func (l List) Get(name string) (value string, given bool) {
	repeats := combine(l.named(name))
	if len(repeats) == 0 {
		return "", false
	}
	return repeats[len(repeats)-1].Value, true
}

// Bool returns the value of a switch, or the fallback if it is not given.
func (l List) Bool(name string, fallback bool) bool {
	value, _ := l.Get(name)
	if on, err := strconv.ParseBool(value); err == nil {
		return on
	}
	return fallback
}

func (l List) named(name string) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Flag) bool { return f.Name != name })
}

func (l List) names() []string {
	names := make([]string, len(l))
	for i, flag := range l {
		names[i] = flag.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Pairs spells a map as the sorted key=value list that --feature-gates and --node-labels take.
func Pairs[V string | bool](values map[string]V) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		items = append(items, fmt.Sprintf("%s=%v", key, values[key]))
	}
	return strings.Join(items, ",")
}
