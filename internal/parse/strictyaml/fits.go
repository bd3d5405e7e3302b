package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/suggest"
)

// Fits checks that a free-form value suits the named field of the struct that into points at.
// Unknown fields are mistakes only when closed is true.
func Fits(name string, value, into any, closed bool) error {
	structType := reflect.TypeOf(into).Elem()
	var names []string
	for _, f := range fieldsOf(structType) {
		names = append(names, f.name)
	}
	if closed && !slices.Contains(names, name) {
		remedy := "remove it"
		if near := suggest.Closest(name, names); near != "" {
			remedy = "did you mean " + near + "?"
		}
		return fmt.Errorf("is not a field of %s; %s", structType.Name(), remedy)
	}
	data, err := json.Marshal(map[string]any{name: value})
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if closed {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s wants %s here, not this %s", structType.Name(), mismatch.Type, mismatch.Value)
	}
	if err != nil {
		return fmt.Errorf("does not fit %s: %s", structType.Name(), strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
