// Package strictyaml parses all YAML that users write. It also reads and writes structs with json tags: reading lays
// a document over existing values, and reports every mistake with its line.
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits bound documents, counted with their aliases expanded.
type Limits struct{ Nodes, Bytes, Depth int }

// Error is why a text is not one usable document.
type Error struct {
	// Line is 0 if the parser names none.
	Line   int
	Reason string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return "is not valid YAML: " + e.Reason
	}
	return fmt.Sprintf("is not valid YAML: line %d: %s", e.Line, e.Reason)
}

// Parse returns the root of a settings file's only document, or nil if it has none.
func Parse(text string) (*yaml.Node, error) {
	return ParsePart(text, 0, &Limits{Nodes: 200_000, Bytes: 16 << 20, Depth: 100})
}

// ParsePart is Parse for the part of a file that follows some skipped lines. It takes the document's size off the
// limits, which the parts thus share. The error is an *Error.
func ParsePart(text string, skipped int, limits *Limits) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(err, text, skipped)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		renumber(&document, skipped)
		if root != nil {
			return nil, &Error{document.Line, "a second document starts here; keep one"}
		}
		if root = document.Content[0]; !limits.spend(root, 0) {
			return nil, &Error{root.Line, "it is too large or too deep, or its aliases expand too far"}
		}
	}
}

func renumber(node *yaml.Node, skipped int) {
	node.Line += skipped
	for _, child := range node.Content {
		renumber(child, skipped)
	}
}

// syntaxError takes the line out of the parser's message, which is the only place that has it.
func syntaxError(err error, text string, skipped int) *Error {
	problem := &Error{Reason: strings.TrimPrefix(err.Error(), "yaml: ")}
	if position, rest, ok := strings.Cut(problem.Reason, ": "); ok {
		if line, err := strconv.Atoi(strings.TrimPrefix(position, "line ")); err == nil {
			problem.Line, problem.Reason = skipped+line, rest
		}
	}
	problem.Reason += likelyCause(text, skipped)
	return problem
}

// likelyCause looks for what pasting leaves behind, which the parser's own words do not name.
func likelyCause(text string, skipped int) string {
	for i, line := range strings.Split(text, "\n") {
		switch number := skipped + i + 1; {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, and YAML needs spaces", number)
		case strings.ContainsRune(line, '\u00a0'):
			return fmt.Sprintf("; line %d has a no-break space, and YAML needs a plain one", number)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; remove the Markdown fence on line %d", number)
		}
	}
	return ""
}

// spend charges a node's expanded size. The depth stops an alias that holds itself.
func (l *Limits) spend(node *yaml.Node, depth int) bool {
	node = target(node)
	l.Nodes--
	l.Bytes -= len(node.Value)
	if l.Nodes < 0 || l.Bytes < 0 || depth > l.Depth {
		return false
	}
	for _, child := range node.Content {
		if !l.spend(child, depth+1) {
			return false
		}
	}
	return true
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
