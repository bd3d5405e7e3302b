package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// maxAliasGrowth is how many bytes aliases may add to a file.
const maxAliasGrowth = 4 << 20

// splitYAML cuts a file before each document marker, so that one broken document does not hide the problems of the next.
func splitYAML(data []byte) []document {
	var documents []document
	start, startLine, offset, number := 0, 0, 0, 0
	for line := range bytes.Lines(data) {
		if rest, ok := bytes.CutPrefix(line, []byte("---")); ok && (len(rest) == 0 || strings.ContainsRune(" \t\n", rune(rest[0]))) {
			documents = append(documents, document{data[start:offset], startLine})
			start, startLine = offset, number
		}
		offset += len(line)
		number++
	}
	return append(documents, document{data[start:], startLine})
}

func (p *parser) parseYAML(doc document) {
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(doc.text))
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return
	}
	if err == nil {
		// Whatever follows the document without a marker would otherwise be dropped.
		err = decoder.Decode(new(yaml.Node))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		p.yamlProblem(doc, err)
		return
	}
	node := root.Content[0]
	if !p.checkKeys(node, doc.skipped) {
		return
	}
	if !p.spend(node, 0) {
		p.problem(doc.skipped+node.Line, errors.New("aliases expand too far; write the values out"))
		return
	}
	// Values come from kubectl's own converter, which differs from yaml.v3 on words such as "yes".
	text, err := kubeyaml.YAMLToJSON(doc.text)
	if err != nil {
		p.yamlProblem(doc, err)
		return
	}
	p.decode(text, node, doc.skipped)
}

// yamlProblem turns the parser's line in a document into a line of the file.
func (p *parser) yamlProblem(doc document, err error) {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if position, rest, ok := strings.Cut(message, ": "); ok {
		if number, err := strconv.Atoi(strings.TrimPrefix(position, "line ")); err == nil {
			line, message = number, rest
		}
	}
	p.problem(doc.skipped+line, errors.New(message))
}

// checkKeys refuses repeated keys: a forgotten --- would otherwise lose an object without a word.
func (p *parser) checkKeys(node *yaml.Node, skipped int) bool {
	before := len(p.problems)
	if node.Kind == yaml.MappingNode {
		seen := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if key.Kind != yaml.ScalarNode && key.Kind != yaml.AliasNode {
				p.problem(skipped+key.Line, errors.New("a key must be a string; is this an unrendered template?"))
				return false
			}
			if first, found := seen[key.Value]; found && key.Value != "<<" {
				p.problem(skipped+key.Line, fmt.Errorf("key %q repeats line %d; remove one, or put --- between objects", key.Value, first))
				return false
			}
			seen[key.Value] = skipped + key.Line
		}
	}
	for _, content := range node.Content {
		p.checkKeys(content, skipped)
	}
	return len(p.problems) == before
}

// spend charges a node's expanded size to the budget. The depth stops an alias that holds itself.
func (p *parser) spend(node *yaml.Node, depth int) bool {
	const maxDepth = 1000
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if p.budget -= 1 + len(node.Value); p.budget < 0 || depth > maxDepth {
		return false
	}
	for _, content := range node.Content {
		if !p.spend(content, depth+1) {
			return false
		}
	}
	return true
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
