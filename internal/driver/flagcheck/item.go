package flagcheck

import (
	"slices"
	"strings"
)

// An item is the smallest part of a command line that can be blamed: a flag, or one element of a list flag.
type item struct {
	setting string
	// word is a whole argument, and flag its name.
	word, flag string
	bare       bool
	// key is the element's name in a list, and otherwise the value.
	key string
}

// isList reports whether repeating a flag means the same as joining its values with commas.
func isList(flag string) bool {
	return slices.Contains([]string{
		"feature-gates", "enable-admission-plugins", "disable-admission-plugins", "runtime-config", "controllers", "node-labels",
	}, flag)
}

func split(setting string, args []string) []item {
	var items []item
	for _, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		it := item{setting: setting, word: arg, bare: !hasValue, key: value}
		if strings.HasPrefix(name, "-") {
			it.flag = strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
		}
		if !isList(it.flag) || !hasValue {
			items = append(items, it)
			continue
		}
		for element := range strings.SplitSeq(value, ",") {
			if strings.TrimSpace(element) == "" {
				continue
			}
			key, _, _ := strings.Cut(element, "=")
			it.word, it.key = name+"="+element, strings.Trim(key, " -")
			items = append(items, it)
		}
	}
	return items
}

func words(items []item) []string {
	words := make([]string, len(items))
	for i, it := range items {
		words[i] = it.word
	}
	return words
}

func without(items []item, unwanted item) []item {
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool { return it.word == unwanted.word })
}

// mentions rates how clearly a complaint points at the item.
func (it item) mentions(complaint string) int {
	tokens := strings.FieldsFunc(complaint, func(r rune) bool { return strings.ContainsRune(" \t\n\"',:=[]()", r) })
	score := 0
	// A gate may read COMPONENT:NAME, and either part may be the wrong one.
	if slices.ContainsFunc(strings.Split(it.key, ":"), func(part string) bool { return slices.Contains(tokens, part) }) {
		score += 2
	}
	if slices.ContainsFunc(tokens, func(token string) bool { return strings.TrimLeft(token, "-") == it.flag }) {
		score++
		if !isList(it.flag) {
			score += 2
		}
	}
	return score
}

// own drops the complaints that point more clearly at other items, unless nothing would be left.
func (it item) own(complaints []string, others []item) []string {
	own := slices.DeleteFunc(slices.Clone(complaints), func(complaint string) bool {
		return slices.ContainsFunc(others, func(other item) bool { return other.mentions(complaint) > max(1, it.mentions(complaint)) })
	})
	if len(own) == 0 {
		return complaints
	}
	return own
}
