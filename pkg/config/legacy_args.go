package config

import (
	"slices"
	"strconv"
	"strings"
)

// flag is one flag of a command line that variables make.
type flag struct {
	name, text string
	// bare flags have no value.
	bare bool
	// typed flags stand for a setting of the Spec, which the renderer turns into the flag.
	typed bool
	from  value
}

func (f flag) String() string {
	if f.bare {
		return "--" + f.name
	}
	return "--" + f.name + "=" + f.text
}

func flagName(arg string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
	return name
}

// commandLine collects a component's flags in the bash's order, where the last of a name wins.
type commandLine struct {
	t     *translator
	flags []flag
}

func (t *translator) commandLine() *commandLine { return &commandLine{t: t} }

// words adds the flags that each value holds.
func (c *commandLine) words(values ...value) *commandLine {
	for _, v := range values {
		words, err := splitFlags(v.text)
		if err != nil {
			c.t.bad(v, "%v", err)
		}
		for _, word := range words {
			name, text, valued := strings.Cut(strings.TrimPrefix(word, "--"), "=")
			name = strings.ReplaceAll(name, "_", "-")
			if !valued {
				text = "true"
			}
			c.flags = append(c.flags, flag{name: name, text: text, bare: !valued, from: v})
		}
	}
	return c
}

// set adds a flag with a variable's value, if it has one.
func (c *commandLine) set(name string, v value) *commandLine {
	if v.isSet() {
		c.flags = append(c.flags, flag{name: name, text: v.text, from: v})
	}
	return c
}

// claim keeps the user's flags from contradicting a setting that several components must agree on.
func (c *commandLine) claim(name, text, variable string) *commandLine {
	c.flags = append(c.flags, flag{name: name, text: text, typed: true, from: value{name: variable}})
	return c
}

// claimGates is claim for each gate that a variable sets.
func (c *commandLine) claimGates(gates map[string]bool) *commandLine {
	if v := c.t.get("FEATURE_GATES"); v.isSet() {
		for _, name := range sortedKeys(gates) {
			c.claim("feature-gates", name+"="+strconv.FormatBool(gates[name]), v.name)
		}
	}
	return c
}

// drop removes flags, and returns them.
func (c *commandLine) drop(unwanted func(flag) bool) (dropped []flag) {
	c.flags = slices.DeleteFunc(c.flags, func(f flag) bool {
		if unwanted(f) {
			dropped = append(dropped, f)
			return true
		}
		return false
	})
	return dropped
}

// settle leaves the flags that count, sorted by name.
func (c *commandLine) settle() []flag {
	byName := map[string][]flag{}
	for _, f := range c.flags {
		byName[f.name] = append(byName[f.name], f)
	}
	var settled []flag
	for _, name := range sortedKeys(byName) {
		switch name {
		case "feature-gates", "runtime-config", "node-labels":
			settled = append(settled, c.join(byName[name], flagName)...)
		case "controllers", "enable-admission-plugins":
			settled = append(settled, c.join(byName[name], func(item string) string { return item })...)
		default:
			settled = append(settled, c.last(byName[name])...)
		}
	}
	return settled
}

// last keeps the flags of the last variable that gives any. One variable may repeat a flag, as some are meant to be.
func (c *commandLine) last(flags []flag) (kept []flag) {
	winner := flags[len(flags)-1]
	for _, f := range flags {
		if f.from != winner.from {
			c.overridden(f, winner)
		} else if !f.typed {
			kept = append(kept, f)
		}
	}
	return kept
}

func (c *commandLine) overridden(loser, winner flag) {
	if loser.from.layer != fromProfile && loser.text != winner.text {
		c.t.warn("%s: %s has no effect, because %s sets %s", loser.from.name, loser, winner.from.source(), winner)
	}
}

// join makes one flag of the items of a list flag, where the last item of a key wins.
func (c *commandLine) join(flags []flag, key func(item string) string) []flag {
	var items []flag
	index := map[string]int{}
	for _, f := range flags {
		for _, text := range list(f.text) {
			f.text, f.bare = text, false
			if i, seen := index[key(text)]; seen {
				c.overridden(items[i], f)
				items[i] = f
				continue
			}
			index[key(text)] = len(items)
			items = append(items, f)
		}
	}
	joined := flag{name: flags[0].name}
	var texts []string
	for _, item := range items {
		if !item.typed {
			texts = append(texts, item.text)
			if item.from.layer >= joined.from.layer {
				joined.from = item.from
			}
		}
	}
	if joined.text = strings.Join(texts, ","); joined.text == "" {
		return nil
	}
	return []flag{joined}
}

func (c *commandLine) writeTo(args *[]string, setting string) { c.t.setArgs(args, setting, c.settle()) }

// setArgs puts flags in place of those of the same name.
func (t *translator) setArgs(args *[]string, setting string, flags []flag) {
	flags = slices.DeleteFunc(slices.Clone(flags), func(f flag) bool { return !t.writes(f.from) })
	if len(flags) == 0 {
		return
	}
	*args = withoutFlags(*args, flags)
	sources := map[string]string{}
	for _, f := range flags {
		*args = append(*args, f.String())
		sources[f.name] = f.from.source()
	}
	slices.SortStableFunc(*args, func(a, b string) int { return strings.Compare(flagName(a), flagName(b)) })
	t.from.set(setting, t.from.of(setting))
	for i, arg := range *args {
		if source, given := sources[flagName(arg)]; given {
			t.from[item(setting, i)] = source
		}
	}
}

func withoutFlags(args []string, flags []flag) []string {
	names := map[string]bool{}
	for _, f := range flags {
		names[f.name] = true
	}
	return slices.DeleteFunc(args, func(arg string) bool { return names[flagName(arg)] })
}

// verbosity returns a component's --v flag.
func (t *translator) verbosity(variable, fallback string) value {
	v := t.get(variable).or(t.get("TEST_CLUSTER_LOG_LEVEL")).or(t.byProfile(variable, fallback))
	if v.isSet() && strings.Trim(v.text, "0123456789") == "" {
		v.text = "--v=" + v.text
	}
	return v
}

// inTests returns the flags that config-test.sh appends to a variable.
func (t *translator) inTests(variable, flags string) value {
	if t.profile != testProfile {
		return value{}
	}
	return t.byProfile(variable, flags)
}

// with returns v with other text, if v is set.
func (v value) with(text string) value {
	if v.isSet() {
		v.text = text
	}
	return v
}
