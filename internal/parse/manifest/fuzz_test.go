package manifest

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	const object = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
	for _, seed := range []string{
		object + object, "---\n" + object + "\n--- # next\na: [", `{"kind": "List", "items": [` + object + `]}`,
		"apiVersion: v1\r\nkind: Secret\r\nmetadata: &m {name: a}\r\ndata: {<<: *m}", "a: &a [*a]", "\xff\xfea\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Parse("file", data)
		if err != nil && !strings.HasPrefix(err.Error(), "file:") {
			t.Errorf("the error names no place: %v", err)
		}
		for _, object := range objects {
			text, err := json.Marshal(object.Object)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("file.json", text); err != nil || len(again) != 1 || again[0].ID() != object.ID() || object.Line < 1 {
				t.Errorf("%s, from line %d, reads back as %v, %v", text, object.Line, again, err)
			}
		}
	})
}
