package config

import (
	goflag "flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = goflag.Bool("update", false, "rewrite docs/variables.md")

// TestNoVariableIsSilent sets each name alone: it must be picked up, warned of or refused.
func TestNoVariableIsSilent(t *testing.T) {
	for _, name := range sortedKeys(table().names) {
		for _, environ := range []string{"", onGCE + byTests} {
			loaded, err := Load(Sources{Environ: lines(environ + name + "=7")})
			if err == nil && !slices.Contains(loaded.Variables, name) && loaded.Script[name] == "" && mentions(loaded.Warnings, name) == 0 {
				t.Errorf("%s%s: nothing is said of it", environ, name)
			}
		}
	}
}

// TestEveryRowHasARule turns on what the rows depend on, and looks for one that no rule reads.
func TestEveryRowHasARule(t *testing.T) {
	read := map[string]bool{"PROVIDER_VARS": true}
	for _, environ := range []string{
		onGCE + "KUBE_FEATURE_GATES=A=true",
		onGCE + byTests + "KUBE_FEATURE_GATES=A=true;ENABLE_MANIFEST_URL=true;KUBERNETES_REGISTRY_PULL_THROUGH_HOST=a;KUBE_ENABLE_NODELOCAL_DNS=true;" +
			"CLUSTER_DNS_CORE_DNS=false;KUBE_PROXY_DAEMONSET=true;KUBE_GCE_PRIVATE_CLUSTER=true;MULTIZONE=true;HEAPSTER_MACHINE_TYPE=a;" +
			"NUM_ADDITIONAL_NODES=1;ADDITIONAL_MACHINE_TYPE=a",
	} {
		l, err := newLoader(Sources{Environ: lines(environ)})
		must(t, err)
		l.combine()
		for name := range l.env.read {
			read[name] = true
		}
	}
	for name, row := range table().byName {
		if row.class <= classGCE && !read[name] {
			t.Errorf("no rule reads %s", name)
		}
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	const file = "../../docs/variables.md"
	want := reference()
	if *update {
		must(t, os.WriteFile(file, []byte(want), 0o644))
	}
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("docs/variables.md is stale (%v); run go test ./pkg/config -update", err)
	}
}

func TestManualNamesEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	must(t, err)
	var visit func(reflect.Type)
	visit = func(kind reflect.Type) {
		if kind.Kind() == reflect.Slice {
			kind = kind.Elem()
		}
		if kind.Kind() != reflect.Struct {
			return
		}
		for field := range kind.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !slices.ContainsFunc([]string{"`" + name + "`", "." + name + "`", "`" + name + "."}, func(form string) bool {
				return name == "" || strings.Contains(string(manual), form)
			}) {
				t.Errorf("docs/configuration.md does not describe %s of %s", name, kind.Name())
			}
			visit(field.Type)
		}
	}
	visit(reflect.TypeFor[Spec]())
}

const referenceHead = `<!-- Generated from the table in pkg/config by: go test ./pkg/config -update -->

# Variables

These are the variables of Kubernetes' ` + "`cluster/`" + ` scripts, as kube-up reads them. [Migrating](migrating.md) explains profiles,
warnings and refusals, and [Configuration](configuration.md) says which source wins.

Where a row has several names, the first that is set wins. A default applies only under a profile; one value serves both
profiles, and "test" marks that of ` + "`config-test.sh`" + `. An empty value is the same as none.

| Mark | An export of the name is |
|---|---|
| † | ignored, with a warning, under both profiles, as in the bash. It works without a profile, with ` + "`--set`" + ` and in a kube-env |
| †d, †t | the same, but only under ` + "`config-default.sh`, or only under `config-test.sh`" + ` |
| ‡ | honoured, with a warning where the bash ignored it |
`

func reference() string {
	var out strings.Builder
	out.WriteString(referenceHead)
	for _, section := range variableSections() {
		fmt.Fprintf(&out, "\n## %s\n\n", section.title)
		switch section.rows[0].class {
		case classComputed:
			writeIgnored(&out, section.rows)
		case classScript:
			out.WriteString("These steer the scripts, not the cluster.\n\n| Name | Effect |\n|---|---|\n")
			for _, row := range section.rows {
				fmt.Fprintf(&out, "| `%s` | %s |\n", row.name, row.about)
			}
		case classGCE:
			out.WriteString("The local provider ignores these, with a warning.\n\n")
			fallthrough
		default:
			out.WriteString("| Names | Default | Effect |\n|---|---|---|\n")
			for _, row := range section.rows {
				fmt.Fprintf(&out, "| %s | %s | %s |\n", namesCell(row), defaultsCell(row), row.about)
			}
		}
	}
	return out.String()
}

func namesCell(row variable) string {
	var names []string
	for _, s := range row.spellings {
		mark := [...]string{"", " †d", " †t", " †"}[s.ignoredBy]
		if row.forwarded || row.insists && mark != "" {
			mark = " ‡"
		}
		names = append(names, "`"+s.name+"`"+mark)
	}
	return strings.Join(names, ", ")
}

func defaultsCell(row variable) string {
	code := func(text string) string {
		if text == "" {
			return "none"
		}
		return "`" + strings.ReplaceAll(text, ",", "`, `") + "`"
	}
	switch usual, test := row.defaults[defaultProfile], row.defaults[testProfile]; {
	case usual == "" && test == "":
		return ""
	case slices.Equal(slices.Sorted(slices.Values(list(usual))), slices.Sorted(slices.Values(list(test)))):
		return code(usual)
	case usual == "":
		return "test: " + code(test)
	default:
		return code(usual) + "; test: " + code(test)
	}
}

func writeIgnored(out *strings.Builder, rows []variable) {
	out.WriteString("Each of these gives a warning, never a refusal.\n\n| Names | Reason |\n|---|---|\n")
	var names []string
	for i, row := range rows {
		names = append(names, "`"+row.name+"`")
		if i == len(rows)-1 || rows[i+1].about != row.about {
			fmt.Fprintf(out, "| %s | %s |\n", strings.Join(names, ", "), row.about)
			names = nil
		}
	}
}
