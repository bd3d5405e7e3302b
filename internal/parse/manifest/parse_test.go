package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func configMapJSON(name string) string {
	return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
}

func TestParseFindsObjectsAndLines(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(configMap("a"))
	for name, test := range map[string]struct{ text, want string }{
		"empty":             {"# nothing\n---\n---\nnull\n", ""},
		"documents":         {"# x\n---\n" + configMap("a") + "--- # y\n\n" + configMap("b") + "...\n", "a:3 b:9"},
		"BOM and CRLF":      {"\ufeff" + strings.ReplaceAll(configMap("a")+"---\n"+configMap("b"), "\n", "\r\n"), "a:1 b:6"},
		"CR":                {strings.ReplaceAll(configMap("a")+"---\n"+configMap("b"), "\n", "\r"), "a:1 b:6"},
		"UTF-16":            {utf16, "a:1"},
		"marker in a value": {configMap("a") + "data:\n  k: |\n    ---\n    b\n", "a:1"},
		"List":              {"apiVersion: v1\nkind: List\nitems:\n- " + configMapJSON("a") + "\n- " + configMapJSON("b"), "a:4 b:5"},
		"empty List":        {"apiVersion: v1\nkind: List\nitems: []", ""},
		"typed list":        {"apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}", "a:4"},
		"kind ends in List": {"apiVersion: a.b/v1\nkind: AllowList\nmetadata: {name: a}", "a:1"},
		"JSON stream":       {configMapJSON("a") + "\n\n" + configMapJSON("b"), "a:1 b:3"},
		"JSON array":        {"[\n" + configMapJSON("a") + ",\n" + configMapJSON("b") + "]", "a:2 b:3"},
		"JSON escapes":      {`{"apiVersion": "apps\/v1", "kind": "Deployment", "metadata": {"name": "a"}}`, "a:1"},
		"flow style":        {"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "a:1"},
		"merge keys":        {configMap("a") + "  labels: &l {x: z}\n  annotations: {<<: *l, x: w}\n", "a:1"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := Parse("f.yaml", []byte(test.text))
			var got []string
			for _, object := range objects {
				got = append(got, fmt.Sprint(object.GetName(), ":", object.Line))
			}
			if err != nil || !slices.Equal(got, strings.Fields(test.want)) {
				t.Errorf("got %v, %v; want %s", got, err, test.want)
			}
		})
	}
}

func TestParseReadsValuesAsKubectlDoes(t *testing.T) {
	objects, err := Parse("f.yaml", []byte(configMap("a")+"mode: 0440\nflag: yes\nbig: 9007199254740993\n"))
	if err != nil {
		t.Fatal(err)
	}
	fields := objects[0].Object
	if flag, _, _ := unstructured.NestedBool(fields, "flag"); !flag || fields["mode"] != int64(0o440) || fields["big"] != int64(9007199254740993) {
		t.Errorf("got %v", fields)
	}
}

func TestParseRefuses(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for name, test := range map[string]struct{ file, text, want string }{
		"tab":               {"f.yaml", configMap("a") + "---\nkind: x\ndata:\n\tk: v\n", "f.yaml:8: found character"},
		"hint":              {"f.yaml", configMap("a") + "---\nkind: x\ndata:\n\tk: v\n", "line 8 is indented with a tab"},
		"aliases in all":    {"f.yaml", strings.Repeat("---\n"+configMap("a")+"a: &a "+strings.Repeat("x", 1000)+"\nb: ["+strings.Repeat("*a, ", 1000)+"]\n", 9), "aliases expand too far"},
		"all problems":      {"f.yaml", "kind: A\n---\n" + configMap("5"), "f.yaml:1: apiVersion is missing\nf.yaml:1: metadata.name is missing\nf.yaml:3: metadata.name must be a string"},
		"forgotten marker":  {"f.yaml", configMap("a") + configMap("b"), `f.yaml:5: key "apiVersion" repeats line 1`},
		"text after object": {"f.yaml", configMap("a") + "...\n" + configMap("b"), "f.yaml:"},
		"scalar":            {"f.yaml", "hello", "f.yaml:1: expected a Kubernetes object"},
		"list item":         {"f.yaml", "apiVersion: v1\nkind: List\nitems:\n- " + configMapJSON("a") + "\n- kind: A", "f.yaml:5: apiVersion is missing"},
		"mode":              {"f.yaml", configMap("a") + "  labels: {" + ModeLabel + ": reconcile}", "use Reconcile or EnsureExists"},
		"label":             {"f.yaml", configMap("a") + "  labels: {a: true}", "metadata.labels must map keys to strings"},
		"name":              {"f.yaml", configMap("../a"), "metadata.name may not contain '/'"},
		"apiVersion":        {"f.yaml", "{apiVersion: a/b/c, kind: A, metadata: {name: a}}", "GROUP/VERSION"},
		"empty kind":        {"f.yaml", "{apiVersion: v1, kind: , metadata: {name: a}}", "kind is missing"},
		"mistyped kind":     {"f.yaml", "{apiVersion: v1, kind: Service., metadata: {name: a}}", `f.yaml:1: kind "Service." must be`},
		"template":          {"f.yaml", configMap("{{ .Name }}"), "f.yaml:4: a key must be a string"},
		"kustomization":     {"f.yaml", "kind: Kustomization", "kubectl kustomize"},
		"alias bomb":        {"f.yaml", bomb, "aliases expand too far"},
		"alias loop":        {"f.yaml", "a: &a [*a]", "aliases expand too far"},
		"JSON":              {"f.json", "{\n\"a\": 1,\n}\n", "f.json:3: invalid character"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Parse(test.file, []byte(test.text)); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v; want %s", err, test.want)
			}
		})
	}
}
