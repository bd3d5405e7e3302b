package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kube-up/kube-up/internal/parse/strictyaml"
)

// splitYAML cuts a file before each document marker, so that one broken document does not hide the problems of the next.
func splitYAML(text string) []document {
	var documents []document
	start, startLine, offset, number := 0, 0, 0, 0
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, "---"); ok && (rest == "" || strings.ContainsRune(" \t\n", rune(rest[0]))) {
			documents = append(documents, document{text[start:offset], startLine})
			start, startLine = offset, number
		}
		offset += len(line)
		number++
	}
	return append(documents, document{text[start:], startLine})
}

func (p *parser) parseYAML(doc document) {
	root, err := strictyaml.ParsePart(doc.text, doc.skipped, &p.limits)
	if problem, ok := errors.AsType[*strictyaml.Error](err); ok {
		p.problem(cmp.Or(problem.Line, doc.skipped+1), errors.New(problem.Reason))
	}
	if root == nil || !p.checkKeys(root) {
		return
	}
	data, err := toJSON(doc.text)
	if err != nil {
		p.problem(root.Line, err)
		return
	}
	p.decode(data, root)
}

// checkKeys refuses repeated keys: a forgotten --- would otherwise lose an object without a word.
func (p *parser) checkKeys(node *yaml.Node) bool {
	before := len(p.problems)
	if node.Kind == yaml.MappingNode {
		seen := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if key.Kind != yaml.ScalarNode && key.Kind != yaml.AliasNode {
				p.problem(key.Line, errors.New("a key must be a string; is this an unrendered template?"))
				return false
			}
			if first, found := seen[key.Value]; found && key.Value != "<<" {
				p.problem(key.Line, fmt.Errorf("key %q repeats line %d; remove one, or put --- between objects", key.Value, first))
				return false
			}
			seen[key.Value] = key.Line
		}
	}
	for _, content := range node.Content {
		p.checkKeys(content)
	}
	return len(p.problems) == before
}

// child returns the value of a mapping's key, or else the mapping.
func child(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return node
}
