// Package strictyaml reads and writes YAML for structs with json tags. Reading lays a document over existing
// values and reports every mistake with its line.
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A document's limits, counted with its aliases expanded.
const (
	maxNodes = 200_000
	maxBytes = 16 << 20
	maxDepth = 100
)

// Parse returns the root of the text's only document, or nil if it has none.
func Parse(text string) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("is not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(text))
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, fmt.Errorf("holds a second YAML document at line %d; keep one", document.Line)
		}
		root = document.Content[0]
	}
	if root != nil && !(&budget{maxNodes, maxBytes}).covers(root, 0) {
		return nil, errors.New("is too large or too deep once its YAML aliases are expanded")
	}
	return root, nil
}

// likelyCause looks for what pasting leaves behind, which the parser's own words do not name.
func likelyCause(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, and YAML needs spaces", i+1)
		case strings.ContainsRune(line, '\u00a0'):
			return fmt.Sprintf("; line %d has a no-break space, and YAML needs a plain one", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; remove the Markdown fence on line %d", i+1)
		}
	}
	return ""
}

type budget struct{ nodes, bytes int }

func (b *budget) covers(node *yaml.Node, depth int) bool {
	node = target(node)
	b.nodes--
	b.bytes -= len(node.Value)
	if b.nodes < 0 || b.bytes < 0 || depth > maxDepth {
		return false
	}
	for _, child := range node.Content {
		if !b.covers(child, depth+1) {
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
