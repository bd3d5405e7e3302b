package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kube-up/kube-up/internal/parse/strictyaml"
	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// maxAliasGrowth is how many bytes aliases may add to a file.
const maxAliasGrowth = 4 << 20

// Parse returns the objects of a YAML or JSON file, with lists flattened. It goes on after a problem, and
// returns all of them, each as FILE:LINE: REASON, beside the objects that were sound.
func Parse(file string, data []byte) ([]Object, error) {
	text, size := userfile.Decode(data), len(data)*2+maxAliasGrowth
	p := parser{file: file, limits: strictyaml.Limits{Nodes: size, Bytes: size, Depth: 1000}}
	// YAML's flow style also starts with a brace, and JSON objects may be joined by YAML's separators.
	if values, err := splitJSON(text); err == nil {
		for _, value := range values {
			p.parseJSON(value)
		}
	} else if strings.HasSuffix(strings.ToLower(file), ".json") {
		p.problem(jsonErrorLine(text, err), err)
	} else {
		for _, document := range splitYAML(text) {
			p.parseYAML(document)
		}
	}
	return p.objects, errors.Join(p.problems...)
}

// document is a part of a file, after skipped lines.
type document struct {
	text    string
	skipped int
}

type parser struct {
	file string
	// limits say how much further the file may expand.
	limits   strictyaml.Limits
	objects  []Object
	problems []error
}

func (p *parser) problem(line int, err error) {
	p.problems = append(p.problems, fmt.Errorf("%s:%d: %w", p.file, line, err))
}

func splitJSON(text string) ([]document, error) {
	var values []document
	decoder := json.NewDecoder(strings.NewReader(text))
	counted, lines := 0, 0
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		start := int(decoder.InputOffset()) - len(value)
		lines += strings.Count(text[counted:start], "\n")
		counted = start
		values = append(values, document{string(value), lines})
	}
}

func jsonErrorLine(text string, err error) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		text = text[:min(int(syntax.Offset), len(text))]
	}
	return 1 + strings.Count(strings.TrimRight(text, "\n"), "\n")
}

func (p *parser) parseJSON(value document) {
	// The YAML parser only lends positions here, and does not know all of JSON's escapes.
	root, _ := strictyaml.ParsePart(value.text, value.skipped, &p.limits)
	if root == nil {
		root = &yaml.Node{Line: value.skipped + 1}
	}
	if p.checkKeys(root) {
		p.decode([]byte(value.text), root)
	}
}

func (p *parser) decode(text []byte, node *yaml.Node) {
	var value any
	if err := kubejson.Unmarshal(text, &value); err != nil {
		p.problem(node.Line, err)
	} else if value != nil {
		p.collect(value, node)
	}
}

// collect takes an object, or the items of a list. The node tells where they are.
func (p *parser) collect(value any, node *yaml.Node) {
	line := node.Line
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			position := node
			if node.Kind == yaml.SequenceNode && i < len(node.Content) {
				position = node.Content[i]
			}
			p.collect(item, position)
		}
	case map[string]any:
		if items, ok := listItems(value); ok {
			p.collect(items, child(node, "items"))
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
