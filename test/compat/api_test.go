package compat

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestReleasedAPI(t *testing.T) {
	Check(t, "api", describe(publicPackages(t), Recorded(t, "api")))
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	command := exec.Command("go", append([]string{"list"}, args...)...)
	command.Dir, command.Stderr = "../..", t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// publicPackages reads what the compiler exports of each package that other modules may import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	paths := slices.DeleteFunc(goList(t, "./..."), regexp.MustCompile(`/(internal|cmd|test|hack)(/|$)`).MatchString)
	exports := map[string]string{}
	for _, line := range goList(t, append([]string{"-deps", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}, paths...)...) {
		fields := strings.Split(line, "\t")
		exports[fields[0]] = fields[1]
		// go test reuses a result until something that the test itself has read changes.
		if _, err := os.ReadDir(fields[2]); err != nil {
			t.Fatal(err)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

type oneImport struct{ pkg *types.Package }

func (i oneImport) Import(string) (*types.Package, error) { return i.pkg, nil }

// sample describes a public package that may import an internal one.
func sample(t *testing.T, public, internal string, released []string) []string {
	var last *types.Package
	for _, pkg := range [][2]string{{"internal/engine", "package engine;" + internal}, {"pkg/api", "package api;" + public}} {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, "", pkg[1], 0)
		if err == nil {
			last, err = (&types.Config{Importer: oneImport{last}}).Check(module+"/"+pkg[0], positions, []*ast.File{file}, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return describe([]*types.Package{last}, released)
}

func TestWhatBreaksAPromise(t *testing.T) {
	const (
		typ  = `type T struct{ A int "json:\"a\"" }; func (T) M(n int) {};`
		rest = `const C = 1; type I interface{ M(int) }; func F(...*T) error { return nil };`
	)
	released := sample(t, typ+rest, "", nil)
	for _, c := range []struct{ from, to, broken string }{
		{"n int", "other int", ""},
		{" };", `; B string };`, ""},
		{"const C", "func G() {}; const C", ""},
		{"const C = 1;", "", "pkg/api.C is gone"},
		{"C = 1", "C = 2", "pkg/api.C is const untyped int = 2"},
		{"A int", "A int64", "pkg/api.T.A is field int64"},
		{`\"a\"`, `\"a,omitempty\"`, "pkg/api.T.A is field int json"},
		{" };", `; b []int };`, "pkg/api.T == is gone"},
		{"(T) M", "(*T) M", "(pkg/api.T).M is gone"},
		{"M(int)", "M(int); N()", "pkg/api.I is type interface"},
		{"...*T", "[]*T", "pkg/api.F is func([]*pkg/api.T)"},
	} {
		changed := strings.Replace(typ+rest, c.from, c.to, 1)
		const aliases = `import "engine"; type A = engine.T; type T = engine.T; type I = engine.I;`
		public := aliases + regexp.MustCompile(`(type|func \()[^}]*};`).ReplaceAllString(changed, "")
		for where, today := range map[string][]string{"in place": sample(t, changed, "", released), "behind aliases": sample(t, public, changed, released)} {
			problems := broken(released, today)
			if len(problems) != min(len(c.broken), 1) || c.broken != "" && !strings.HasPrefix(problems[0], c.broken) {
				t.Errorf("%q to %q, %s: got %q, want %q", c.from, c.to, where, problems, c.broken)
			}
		}
	}
}
