package config

import (
	"fmt"
	"strings"
	"unicode"
)

// splitFlags returns each flag of a variable such as APISERVER_TEST_ARGS as one word, --name or --name=value.
//
// A flag runs up to the next word that starts with a dash and a letter, so its value may hold spaces and line
// breaks. Quotes are taken off only where they enclose a whole value or flag; all other text stays as it is.
func splitFlags(text string) ([]string, error) {
	var flags []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		if !startsFlag(text) {
			return nil, fmt.Errorf("%q is not a flag; write --name=value", strings.Fields(text)[0])
		}
		var flag string
		if whole, rest, quoted := cutQuoted(text); quoted {
			flag, text = "--"+strings.TrimLeft(whole, "-"), rest
		} else {
			flag, text = cutFlag(text)
		}
		flags = append(flags, flag)
	}
	return flags, nil
}

func cutFlag(text string) (flag, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool { return r == '=' || unicode.IsSpace(r) })
	if end < 0 {
		end = len(text)
	}
	name := "--" + strings.TrimLeft(text[:end], "-")
	rest, hasValue := strings.CutPrefix(text[end:], "=")
	if !hasValue {
		if rest = strings.TrimSpace(rest); rest == "" || startsFlag(rest) {
			return name, rest
		}
	}
	if value, after, quoted := cutQuoted(rest); quoted {
		return name + "=" + value, after
	}
	end = valueLength(rest)
	return name + "=" + strings.TrimRightFunc(rest[:end], unicode.IsSpace), rest[end:]
}

func valueLength(text string) int {
	afterSpace := false
	for i, r := range text {
		if afterSpace && startsFlag(text[i:]) {
			return i
		}
		afterSpace = unicode.IsSpace(r)
	}
	return len(text)
}

func startsFlag(text string) bool {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		text = text[1:]
	}
	text, dashed := strings.CutPrefix(text, "-")
	text = strings.TrimPrefix(text, "-")
	return dashed && text != "" && text[0] <= unicode.MaxASCII && unicode.IsLetter(rune(text[0]))
}

// cutQuoted returns what a pair of quotes encloses, if nothing but another flag follows.
func cutQuoted(text string) (inside, rest string, quoted bool) {
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return "", "", false
	}
	inside, rest, quoted = strings.Cut(text[1:], text[:1])
	next := strings.TrimLeftFunc(rest, unicode.IsSpace)
	return inside, rest, quoted && (next == "" || len(next) < len(rest) && startsFlag(next))
}
