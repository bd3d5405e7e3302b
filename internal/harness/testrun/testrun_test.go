//go:build linux

package testrun

import (
	"context"
	"encoding/xml"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 3 && os.Args[2] == "keeper" {
		os.Exit(KeeperMain(os.Args[3:]))
	}
	os.Exit(m.Run())
}

// steps lists the report's cases, with ! after those that failed.
func steps(t *testing.T, dir string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "junit_runner.xml"))
	var suite testSuite
	if err := errors.Join(err, xml.Unmarshal(data, &suite)); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, c := range suite.Cases {
		if c.Failure != "" {
			c.Name += "!"
		}
		names = append(names, c.Name)
	}
	text := strings.Join(names, " ")
	if suite.Tests != len(names) || suite.Failures != strings.Count(text, "!") {
		t.Errorf("wrong counts in %s", data)
	}
	return text
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[StatusError](err); ok {
		return failure.Status
	} else if err != nil {
		return 1
	}
	return 0
}

func shell(script string) *Command { return &Command{Args: []string{"sh", "-c", script}} }

func succeed(ctx context.Context) error { return ctx.Err() }

func fail(context.Context) error { return errors.New("broken <\x1b&>") }

func TestRun(t *testing.T) {
	interrupt := func(ctx context.Context) error {
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		<-ctx.Done()
		return ctx.Err()
	}
	for name, test := range map[string]struct {
		edit   func(*Plan)
		steps  string
		status int
	}{
		"success":      {func(*Plan) {}, "Up Test DumpClusterLogs Down", 0},
		"failure":      {func(p *Plan) { p.Test = shell("exit 7") }, "Up Test! DumpClusterLogs Down", 7},
		"killed":       {func(p *Plan) { p.Test = shell("kill -9 $$") }, "Up Test! DumpClusterLogs Down", 137},
		"no program":   {func(p *Plan) { p.Test.Args = []string{"/absent"} }, "Up Test! DumpClusterLogs Down", 127},
		"timeout":      {func(p *Plan) { p.Test, p.TestTimeout = shell("sleep 100"), time.Millisecond }, "Up Test! DumpClusterLogs Down", 124},
		"unreported":   {func(p *Plan) { p.Test, p.TestUnreported = shell("exit 3"), true }, "Up DumpClusterLogs Down", 3},
		"build fails":  {func(p *Plan) { p.Build = fail }, "Build! DumpClusterLogs Down", 1},
		"up fails":     {func(p *Plan) { p.Up = fail }, "Up! DumpClusterLogs Down", 1},
		"signal in up": {func(p *Plan) { p.Up = interrupt }, "Up! DumpClusterLogs Down", 143},
		"down fails":   {func(p *Plan) { p.Down = fail }, "Up Test DumpClusterLogs Down!", 1},
		"both fail":    {func(p *Plan) { p.Test, p.Down = shell("exit 7"), fail }, "Up Test! DumpClusterLogs Down!", 7},
		"logs fail":    {func(p *Plan) { p.Logs = func(ctx context.Context, _ string) error { return fail(ctx) } }, "Up Test DumpClusterLogs! Down", 0},
		"no cluster":   {func(p *Plan) { p.Logs = func(context.Context, string) error { return fs.ErrNotExist } }, "Up Test DumpClusterLogs Down", 0},
		"only up":      {func(p *Plan) { p.Test, p.Down = nil, nil }, "Up", 0},
		"hooks":        {func(p *Plan) { p.PreTest, p.PostTest = shell("true"), shell("true") }, "Up PreTestCmd Test PostTestCmd DumpClusterLogs Down", 0},
		"only hooks":   {func(p *Plan) { p.Up, p.Test, p.Down, p.PostTest = nil, nil, nil, shell("true") }, "IsUp PostTestCmd DumpClusterLogs", 0},
		"pre fails":    {func(p *Plan) { p.PreTest, p.PostTest = shell("exit 4"), shell("true") }, "Up PreTestCmd! DumpClusterLogs Down", 4},
		"post fails":   {func(p *Plan) { p.PostTest = shell("exit 5") }, "Up Test PostTestCmd! DumpClusterLogs Down", 5},
		"post as well": {func(p *Plan) { p.Test, p.PostTest = shell("exit 7"), shell("exit 5") }, "Up Test! PostTestCmd! DumpClusterLogs Down", 7},
		"only test":    {func(p *Plan) { p.Up, p.Down = nil, nil }, "IsUp Test DumpClusterLogs", 0},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Plan{
				Artifacts: filepath.Join(t.TempDir(), "new"), Up: succeed, Test: shell("true"), Down: succeed,
				Logs: func(ctx context.Context, _ string) error { return ctx.Err() },
			}
			test.edit(&plan)
			err := Run(t.Context(), plan)
			if got := steps(t, plan.Artifacts); got != test.steps || statusOf(err) != test.status {
				t.Errorf("got %s and %v; want %s and status %d", got, err, test.steps, test.status)
			}
			if foretold := strings.Join(plan.Steps(), " "); !strings.Contains(test.steps, "!") && !plan.TestUnreported && foretold != test.steps {
				t.Errorf("the steps %s were foretold", foretold)
			}
		})
	}
}

func TestMetadataLeavesRoomForTheTester(t *testing.T) {
	// All runs share the folder, so each meets the file of the one before.
	dir := t.TempDir()
	for _, test := range [][2]string{{`, "job-version": "v9"`, "v9"}, {`, "job-version": ""`, "v1"}, {"", "v1"}} {
		tester := shell(`! grep -e job-version -e tester-version "$FILE" && echo "$CONTENT" > "$FILE"`)
		tester.Env = []string{"FILE=" + filepath.Join(dir, "metadata.json"), `CONTENT={"tester-version": "7"` + test[0] + "}"}
		err := Run(t.Context(), Plan{Artifacts: dir, Test: tester, Connect: func(context.Context) (map[string]string, error) {
			return map[string]string{jobVersion: "v1", "revision": "v1"}, nil
		}})
		var got map[string]string
		err = errors.Join(err, files.ReadJSON(filepath.Join(dir, "metadata.json"), &got))
		if want := map[string]string{jobVersion: test[1], "revision": "v1", "tester-version": "7"}; err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestKilledRunIsNotGreen(t *testing.T) {
	dir := t.TempDir()
	err := Run(t.Context(), Plan{Artifacts: dir, Up: succeed, Down: func(context.Context) error {
		if got := steps(t, dir); got != "Up Down!" {
			t.Errorf("during the teardown the report has %s", got)
		}
		return nil
	}})
	if err != nil {
		t.Error(err)
	}
}

func TestNoDescendantIsLeft(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pid")
	command := shell(`(sleep 100 & echo $! > "$FILE")`)
	command.Env = []string{"FILE=" + file}
	if err := command.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(file)
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("the orphan %d is left (%v)", pid, err)
	}
}
