package strictyaml

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Encode writes a struct so that decoding the result over defaults gives the struct again.
// It leaves out the optional fields that are empty in both.
func Encode[T any](value, defaults T) ([]byte, error) {
	root, err := encode(reflect.ValueOf(value), reflect.ValueOf(defaults))
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func encode(value, defaults reflect.Value) (*yaml.Node, error) {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !value.IsValid() {
		return plain("null"), nil
	}
	if marshaler, ok := value.Interface().(encoding.TextMarshaler); ok {
		data, err := marshaler.MarshalText()
		return text(string(data)), err
	}
	switch value.Kind() {
	case reflect.Struct:
		return encodeStruct(value, defaults)
	case reflect.Map:
		return encodeMap(value)
	case reflect.Slice:
		return encodeList(value)
	case reflect.String:
		return text(value.String()), nil
	case reflect.Float64:
		return plain(strconv.FormatFloat(value.Float(), 'f', -1, 64)), nil
	}
	return plain(fmt.Sprint(value.Interface())), nil
}

func encodeStruct(value, defaults reflect.Value) (*yaml.Node, error) {
	if !defaults.IsValid() {
		defaults = reflect.Zero(value.Type())
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range fieldsOf(value.Type()) {
		own, usual := value.FieldByIndex(f.index), defaults.FieldByIndex(f.index)
		if f.optional && own.IsZero() && usual.IsZero() {
			continue
		}
		child, err := encode(own, usual)
		if err != nil {
			return nil, err
		}
		if f.optional || own.Kind() != reflect.Struct || len(child.Content) > 0 {
			node.Content = append(node.Content, plain(f.name), child)
		}
	}
	return node, nil
}

func encodeMap(value reflect.Value) (*yaml.Node, error) {
	keys := value.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range keys {
		child, err := encode(value.MapIndex(key), reflect.Value{})
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, text(key.String()), child)
	}
	return node, nil
}

func encodeList(value reflect.Value) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range value.Seq2() {
		child, err := encode(item, reflect.Value{})
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	return node, nil
}

func plain(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// text quotes what a plain or block scalar would not carry unchanged, or what YAML 1.1 takes for a switch.
func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	_, notSwitch := ParseBool(value)
	unusual := strings.ContainsFunc(value, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
	if notSwitch == nil || unusual || value == "<<" || strings.IndexFunc(value, unicode.IsSpace) == 0 {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
