package envfile

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kube-up/kube-up/internal/parse/strictyaml"
)

// ParseKubeEnv reads a kube-env: a flat YAML map whose values are all text, and whose keys may repeat.
func ParseKubeEnv(text string) ([]Variable, []Mistake, error) {
	root, err := strictyaml.Parse(protectLineBreaks(text))
	if err != nil {
		return nil, nil, err
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return nil, nil, errors.New("is not a kube-env, which has lines such as NUM_NODES: '3'; a file of NAME=value lines is an env file")
	}
	var variables []Variable
	var mistakes []Mistake
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := pair[0], pair[1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		switch {
		case value.Kind != yaml.ScalarNode || !IsName(key.Value):
			mistakes = append(mistakes, Mistake{key.Value, "is not a variable with one value; write NAME: 'value'", key.Line})
		case value.ShortTag() == "!!null":
			variables = append(variables, Variable{Name: key.Value, Line: key.Line})
		default:
			variables = append(variables, Variable{key.Value, value.Value, key.Line})
		}
	}
	return variables, mistakes[:min(len(mistakes), maxMistakes)], nil
}

// protectLineBreaks requotes the values that the bash pasted, line breaks and all, between single quotes. YAML would
// fold their lines into one. A YAML writer indents the lines that continue a value, which tells the two apart.
func protectLineBreaks(text string) string {
	var out strings.Builder
	for text != "" {
		line, _, _ := strings.Cut(text, "\n")
		name, tail, _ := strings.Cut(line, ":")
		end := min(len(line)+1, len(text))
		if opening := strings.TrimLeft(tail, " "); IsName(name) && strings.HasPrefix(opening, "'") {
			start := len(line) - len(opening) + 1
			length := quotedLength(text[start:])
			if length < 0 {
				break
			}
			if value := text[start : start+length]; hasUnindentedLine(value) {
				// Blank lines keep the later ones at their numbers.
				out.WriteString(name + ": " + strconv.Quote(strings.ReplaceAll(value, "''", "'")) + strings.Repeat("\n", strings.Count(value, "\n")))
				text = text[start+length+1:]
				continue
			}
			end = max(end, start+length+1)
		}
		out.WriteString(text[:end])
		text = text[end:]
	}
	return out.String() + text
}

// quotedLength finds the single quote that is not doubled, or returns -1.
func quotedLength(text string) int {
	for i := 0; i < len(text); i++ {
		if text[i] == '\'' {
			if !strings.HasPrefix(text[i:], "''") {
				return i
			}
			i++
		}
	}
	return -1
}

func hasUnindentedLine(value string) bool {
	return slices.ContainsFunc(strings.Split(value, "\n")[1:], func(line string) bool { return line != "" && line[0] != ' ' })
}
