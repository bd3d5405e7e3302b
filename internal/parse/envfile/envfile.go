// Package envfile reads files of variables: NAME=value lines, and the legacy's kube-env.
// It expands and runs nothing.
package envfile

import (
	"errors"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// maxMistakes keeps the report on a file of the wrong kind readable.
const maxMistakes = 20

// Variable is one assignment. A later one replaces an earlier one of the same name.
type Variable struct {
	Name, Value string
	Line        int
}

// Mistake is a line that cannot be read. It has a Name if it got as far as one.
type Mistake struct {
	Name, Message string
	Line          int
}

// Parse reads NAME=value lines. A value that starts with a quote follows the shell's quoting, and may span lines.
// Any other value is the rest of its line, spaces and quotes included, up to a comment.
func Parse(text string) (variables []Variable, mistakes []Mistake) {
	for number := 1; text != "" && len(mistakes) < maxMistakes; {
		text = userfile.Unmarked(text)
		line, rest, _ := strings.Cut(text, "\n")
		statement := withoutKeyword(line)
		name, tail, assigns := strings.Cut(statement, "=")
		name = strings.TrimSpace(name)
		switch {
		case saysNothing(line, statement):
		case strings.HasPrefix(statement, "unset "):
			for name := range strings.FieldsSeq(withoutComment(statement[len("unset"):])) {
				variables = append(variables, Variable{Name: name, Line: number})
			}
		case !assigns || !IsName(name):
			mistakes = append(mistakes, Mistake{Line: number, Message: "is not a NAME=value line; the file is read, never run by a shell"})
		default:
			value, after, err := readValue(text[len(line)-len(tail):])
			if err != nil {
				mistakes = append(mistakes, Mistake{name, err.Error(), number})
				break
			}
			variables, rest = append(variables, Variable{name, value, number}), after
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return variables, mistakes
}

// IsName reports whether text can name a variable.
func IsName(text string) bool {
	for i, r := range text {
		if r != '_' && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (r < '0' || r > '9' || i == 0) {
			return false
		}
	}
	return text != ""
}

const blanks = " \t\u00a0"

func withoutKeyword(line string) string {
	line = strings.TrimLeft(line, blanks)
	for _, keyword := range []string{"export", "declare -x", "readonly"} {
		if rest, found := strings.CutPrefix(line, keyword); found && strings.IndexAny(rest, blanks) == 0 {
			return strings.TrimLeft(rest, blanks)
		}
	}
	return line
}

// saysNothing reports whether a line is blank, a comment, a shell option or an `export` of names alone.
func saysNothing(line, statement string) bool {
	code := strings.TrimSpace(withoutComment(" " + statement))
	exported := strings.TrimSpace(statement) != strings.Trim(line, blanks)
	return code == "" || strings.HasPrefix(code, "set -") || strings.HasPrefix(code, "set +") || exported && !strings.Contains(code, "=")
}

// withoutComment cuts a line at the first # that follows a blank, unless quotes enclose it.
func withoutComment(line string) string {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '#' && i > 0 && (line[i-1] == ' ' || line[i-1] == '\t'):
			return line[:i]
		case (c == '"' || c == '\'') && i > 0 && strings.IndexByte("=[,: ", line[i-1]) >= 0:
			i += strings.IndexByte(line[i+1:], c) + 1
		}
	}
	return line
}

// readValue reads the value at the start of text, and returns the lines after it.
func readValue(text string) (value, rest string, err error) {
	start := strings.TrimLeft(text, blanks)
	if !strings.HasPrefix(start, `"`) && !strings.HasPrefix(start, `'`) && !strings.HasPrefix(start, `$'`) {
		if strings.HasPrefix(start, "“") || strings.HasPrefix(start, "‘") {
			return "", "", errors.New(`starts with a typographic quote; use " or '`)
		}
		value, rest = readBare(text)
		return value, rest, nil
	}
	value, rest, err = readWord(start)
	if err != nil {
		return "", "", err
	}
	tail, rest, _ := strings.Cut(rest, "\n")
	if strings.Trim(withoutComment(tail), blanks+";,") != "" {
		return "", "", errors.New("has text after its closing quote; quote the whole value, and write one variable a line")
	}
	return value, rest, nil
}

func readBare(text string) (value, rest string) {
	var joined strings.Builder
	for more := true; more; {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		line, more = strings.CutSuffix(withoutComment(line), `\`)
		joined.WriteString(line)
	}
	value = strings.Trim(joined.String(), blanks)
	// This is how the shell's printf %q writes spaces.
	if spaces := strings.Count(value, " "); spaces > 0 && spaces == strings.Count(value, `\ `) {
		if word, after, err := readWord(value); err == nil && after == "" {
			value = word
		}
	}
	return value, text
}
