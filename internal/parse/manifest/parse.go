package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Parse returns the objects of a YAML or JSON file, with lists flattened. It goes on after a problem, and
// returns all of them, each as FILE:LINE: REASON, beside the objects that were sound.
func Parse(file string, data []byte) ([]Object, error) {
	p := parser{file: file, budget: len(data)*2 + maxAliasGrowth}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	// YAML's flow style also starts with a brace, and JSON objects may be joined by YAML's separators.
	if values, err := splitJSON(data); err == nil {
		for _, value := range values {
			p.parseJSON(value)
		}
	} else if strings.HasSuffix(strings.ToLower(file), ".json") {
		p.problem(jsonErrorLine(data, err), err)
	} else {
		for _, document := range splitYAML(data) {
			p.parseYAML(document)
		}
	}
	return p.objects, errors.Join(p.problems...)
}

// document is a part of a file, after skipped lines.
type document struct {
	text    []byte
	skipped int
}

type parser struct {
	file string
	// budget is how many more bytes the file may expand to.
	budget   int
	objects  []Object
	problems []error
}

func (p *parser) problem(line int, err error) {
	p.problems = append(p.problems, fmt.Errorf("%s:%d: %w", p.file, line, err))
}

func splitJSON(data []byte) ([]document, error) {
	var values []document
	decoder := json.NewDecoder(bytes.NewReader(data))
	counted, lines := 0, 0
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		start := int(decoder.InputOffset()) - len(value)
		lines += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		values = append(values, document{value, lines})
	}
}

func jsonErrorLine(data []byte, err error) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		data = data[:min(int(syntax.Offset), len(data))]
	}
	return 1 + bytes.Count(bytes.TrimRight(data, "\n"), []byte("\n"))
}

func (p *parser) parseJSON(value document) {
	// The YAML parser only lends positions here, and does not know all of JSON's escapes.
	var root yaml.Node
	node := &yaml.Node{Line: 1}
	if yaml.Unmarshal(value.text, &root) == nil && len(root.Content) == 1 {
		node = root.Content[0]
		if !p.checkKeys(node, value.skipped) {
			return
		}
	}
	p.decode(value.text, node, value.skipped)
}

func (p *parser) decode(text []byte, node *yaml.Node, skipped int) {
	var value any
	if err := kubejson.Unmarshal(text, &value); err != nil {
		p.problem(skipped+node.Line, err)
	} else if value != nil {
		p.collect(value, node, skipped)
	}
}

// collect takes an object, or the items of a list. The node tells where they are.
func (p *parser) collect(value any, node *yaml.Node, skipped int) {
	line := skipped + node.Line
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			position := node
			if node.Kind == yaml.SequenceNode && i < len(node.Content) {
				position = node.Content[i]
			}
			p.collect(item, position, skipped)
		}
	case map[string]any:
		if items, ok := listItems(value); ok {
			p.collect(items, child(node, "items"), skipped)
			return
		}
		problems := check(value)
		for _, err := range problems {
			p.problem(line, err)
		}
		if len(problems) == 0 {
			p.objects = append(p.objects, Object{&unstructured.Unstructured{Object: value}, p.file, line})
		}
	default:
		p.problem(line, errors.New("expected a Kubernetes object, with apiVersion, kind and metadata"))
	}
}

// listItems unwraps a List, or a typed list, whose items may leave their type out.
func listItems(fields map[string]any) ([]any, bool) {
	list := unstructured.Unstructured{Object: fields}
	kind, named := strings.CutSuffix(list.GetKind(), "List")
	items, isList := fields["items"].([]any)
	if !named || !isList && (fields["items"] != nil || list.GetName() != "") {
		return nil, false
	}
	for _, item := range items {
		if item, ok := item.(map[string]any); ok && kind != "" && item["kind"] == nil && item["apiVersion"] == nil {
			item["kind"], item["apiVersion"] = kind, list.GetAPIVersion()
		}
	}
	return items, true
}
