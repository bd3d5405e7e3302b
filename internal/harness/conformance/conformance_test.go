package conformance

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

const (
	rolls  = "[sig-apps] Deployment rolls [Conformance]"
	scales = "[sig-apps] Deployment scales [Serial] [Conformance]"
	reboot = "[sig-node] Pods outlive a reboot [Disruptive] [Conformance]"
)

// rig is a run of test/standin, with no cluster.
type rig struct {
	*testing.T
	Runner
	notes, artifacts string
	events           []string
	// onEvent may interrupt the run.
	onEvent func(message string)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func newRig(t *testing.T, programs string) *rig {
	r := &rig{T: t, notes: t.TempDir(), artifacts: t.TempDir()}
	suite, err := NewSuite(t.TempDir(), filepath.Join(programs, "e2e.test"), filepath.Join(programs, "ginkgo"), []string{"--notes=" + r.notes})
	check(t, err)
	r.Runner = Runner{Suite: suite, Kubeconfig: os.DevNull, Parallel: 2, Exec: execInGroup, Settle: func(context.Context) error {
		return os.WriteFile(filepath.Join(r.notes, "settled"), []byte(r.read(r.notes, "ran")), 0o644)
	}}
	r.reopen()
	t.Cleanup(func() { r.Record.Close() })
	return r
}

// execInGroup ends a run as SIGKILL would, with no report from ginkgo.
func execInGroup(ctx context.Context, args []string, output io.Writer) error {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command.Run()
}

// reopen forgets all that is not on disk.
func (r *rig) reopen() {
	if r.Record != nil {
		r.Record.Close()
	}
	record, err := Open(r.artifacts)
	check(r.T, err)
	r.Record = record
}

func (r *rig) begin(selection Selection) *rig {
	listing, err := r.Suite.List(r.Context(), selection)
	check(r.T, err)
	check(r.T, r.Record.Begin(Plan{Kubernetes: "1.2.3", SharedKernel: true, Listing: listing}))
	return r
}

// run gives the specs their orders, such as rolls.fail, and runs those that are due.
func (r *rig) run(ctx context.Context, retryFailed bool, orders ...string) error {
	check(r.T, errors.Join(os.RemoveAll(r.notes), os.Mkdir(r.notes, 0o755)))
	for _, order := range orders {
		check(r.T, os.WriteFile(filepath.Join(r.notes, order), nil, 0o644))
	}
	return r.Runner.Run(progress.WithListener(ctx, func(event progress.Event) {
		if r.events = append(r.events, event.Step+": "+event.Message); r.onEvent != nil {
			r.onEvent(event.Message)
		}
	}), r.Record.Due(r.Record.Specs, retryFailed))
}

func (r *rig) read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

// wantNoted compares a list of specs, each with the number of processes that it ran among.
func (r *rig) wantNoted(file, want string) {
	r.Helper()
	if got := strings.Join(slices.Sorted(strings.FieldsSeq(r.read(r.notes, file))), " "); got != want {
		r.Errorf("%s: got %q, want %q\n%s", file, got, want, r.read(r.artifacts, logFile))
	}
}

func (r *rig) wantSummary(parts ...string) {
	r.Helper()
	var summary strings.Builder
	r.Record.Summarize(&summary)
	wantText(r.T, summary.String(), parts...)
}

func (r *rig) junit() (junitSuite, map[string]junitCase) {
	var file struct {
		Suite junitSuite `xml:"testsuite"`
	}
	check(r.T, xml.Unmarshal([]byte(r.read(r.artifacts, junitFile)), &file))
	cases := map[string]junitCase{}
	for _, one := range file.Suite.Cases {
		cases[strings.TrimPrefix(one.Name, "[It] ")] = one
	}
	return file.Suite, cases
}

var wholeSuite = Selection{Labels: DefaultLabels}

func TestRunner(t *testing.T) {
	programs := t.TempDir()
	harness.BuildStandIn(t, programs)
	for name, test := range map[string]func(*rig){
		"selection": testSelection, "order": testOrder, "results as they come": testStreaming, "resume": testResume,
		"retry": testRetry, "trouble outside the specs": testTrouble, "many specs": testMany, "twins": testTwins, "disruptive": testDisruptive,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, programs))
		})
	}
}

func testSelection(r *rig) {
	for want, selection := range map[int]Selection{
		6: wholeSuite,
		4: {Labels: DefaultLabels, Focus: []string{`\[sig-apps\]`, "stop"}},
		3: {Labels: DefaultLabels, Skip: []string{"Serial", "reboot"}},
		1: {Labels: "sig-apps && !Conformance"},
	} {
		if listing, err := r.Suite.List(r.Context(), selection); err != nil || len(listing.Specs) != want {
			r.Errorf("%+v: got %v, %v, want %d specs", selection, listing, err, want)
		}
	}
	refused := func(selection Selection, text string) {
		_, err := r.Suite.List(r.Context(), selection)
		if wantError(r.T, err, text); !errors.As(err, new(config.Problems)) {
			r.Errorf("%v is no refusal", err)
		}
	}
	refused(Selection{Labels: DefaultLabels, Focus: []string{"no part"}}, "no spec matches")
	refused(Selection{Labels: "a &&& b"}, "a &&& b")
	r.Suite.Args = []string{"--absent"}
	refused(wholeSuite, "not defined: -absent")
	r.wantNoted("ran", "")
}

func testOrder(r *rig) {
	check(r.T, r.begin(wholeSuite).run(r.Context(), false, "stop.garble"))
	check(r.T, r.Record.Verdict())
	r.wantNoted("settled", "back/2 rolls/2 start/2")
	r.wantNoted("ran", "back/2 rolls/2 scales/1 start/2 stop/1")
	wantText(r.T, strings.Join(r.events, "\n"), "Run 3 parallel specs, 2 at a time: 1 of 5 done", "Run 2 serial specs: 5 of 5 done")
	wantText(r.T, r.read(r.artifacts, logFile), "output of rolls", "output of stop")
	r.wantSummary("Left out", reboot, "Kubernetes 1.2.3, 6 specs: 5 passed, 0 failed, 0 skipped, 1 left out, 0 not run\n")
	suite, cases := r.junit()
	if suite.Tests != 6 || len(cases) != 6 || suite.Skipped != 1 || suite.Failures+suite.Errors > 0 || !strings.Contains(cases[reboot].Skipped.Message, "Disruptive") {
		r.Errorf("got the JUnit %+v", suite)
	}
}

// testStreaming hides ginkgo's final report, so that every kind of result must be read from its output.
func testStreaming(r *rig) {
	r.Exec = func(ctx context.Context, args []string, output io.Writer) error {
		return errors.Join(execInGroup(ctx, args, output), os.Remove(r.Suite.path("report.json")))
	}
	for _, r.Runner.Parallel = range []int{1, 2} {
		check(r.T, r.begin(wholeSuite).run(r.Context(), false, "rolls.skip", "back.fail", "scales.panic", "before-each.fail"))
		r.wantSummary(rolls+": rolls needs a cloud", "Failed:\n", "0 passed, 4 failed, 1 skipped")
		wantError(r.T, r.Record.Verdict(), "4 of 6 specs failed")
		if ran := r.read(r.notes, "ran"); strings.Count(ran, "back") != 1 {
			r.Errorf("a spec that asks for more attempts got them: %s", ran)
		}
		wantText(r.T, r.read(r.artifacts, junitFile), `message="back went &lt;wrong&gt;`, "in two lines", "output of back", "scales lost its head")
		check(r.T, r.begin(wholeSuite).run(r.Context(), false, "cleanup.fail"))
		r.wantSummary("3 passed, 2 failed")
	}
	wantText(r.T, strings.Join(r.events, "\n"), "FAIL ", "back went <wrong>", "cleanup went wrong")
}

func testResume(r *rig) {
	ctx, kill := context.WithCancel(r.Context())
	defer kill()
	r.onEvent = func(message string) {
		if strings.HasPrefix(message, "2 of 5 done") {
			kill()
		}
	}
	// The specs that come after it go to the other process.
	if err := r.begin(wholeSuite).run(ctx, false, "start.hang", "rolls.fail"); !errors.Is(err, context.Canceled) {
		r.Fatalf("got %v", err)
	}
	results := filepath.Join(r.artifacts, resultsFile)
	check(r.T, os.WriteFile(results, []byte(r.read(r.artifacts, resultsFile)+`{"name":"`+scales+`","state":"passed`), 0o644))
	r.onEvent = nil
	r.reopen()
	wantError(r.T, r.Record.Verdict(), "1 of 6 specs failed, and 3 have no result")
	if suite, _ := r.junit(); suite.Errors != 3 || suite.Failures != 1 || !r.Record.Unfinished() {
		r.Errorf("after the kill the JUnit is %+v", suite)
	}
	_, err := Open(r.artifacts)
	wantError(r.T, err, "another run")

	check(r.T, r.run(r.Context(), false))
	r.wantNoted("ran", "scales/1 start/1 stop/1")
	r.reopen()
	r.wantSummary("Failed:\n  "+rolls+"\n", "4 passed, 1 failed, 0 skipped, 1 left out, 0 not run")
	wantText(r.T, r.read(r.artifacts, logFile), "output of rolls", "output of stop")

	more, err := r.Suite.List(r.Context(), Selection{Labels: "sig-apps"})
	check(r.T, err)
	check(r.T, r.Record.Continue(Plan{SharedKernel: true, Listing: more}))
	check(r.T, r.run(r.Context(), false))
	r.wantNoted("ran", "other/1")
	r.wantSummary("7 specs: 5 passed, 1 failed")
}

func testRetry(r *rig) {
	check(r.T, r.begin(wholeSuite).run(r.Context(), false, "rolls.fail", "scales.fail", "stop.skip"))
	check(r.T, r.run(r.Context(), true, "scales.fail"))
	r.wantNoted("ran", "rolls/1 scales/1")
	r.reopen()
	r.wantSummary("Passed only when run again:\n  "+rolls+" (attempt 2)\nFailed:\n  "+scales+" (attempt 2)\n", "3 passed (1 only when run again), 1 failed, 1 skipped")
	if _, cases := r.junit(); len(cases[rolls].Flaky) != 1 || cases[rolls].Failure != nil || len(cases[scales].Rerun) != 1 || cases[scales].Failure == nil {
		r.Errorf("got the JUnit %+v", cases)
	}
}

func testTrouble(r *rig) {
	wantError(r.T, r.begin(wholeSuite).run(r.Context(), false, "before-suite.fail"), "SynchronizedBeforeSuite", "before-suite went wrong")
	r.wantSummary("5 not run")
	wantError(r.T, r.run(r.Context(), false, "after-suite.fail"), "after-suite went wrong")
	wantError(r.T, r.run(r.Context(), false, "stop.crash"), "no result", logFile)
	wantError(r.T, r.Record.Verdict(), "no result")
}

// testMany selects more names than fit into one argument.
func testMany(r *rig) {
	r.begin(Selection{Labels: "Many"})
	if _, taken := focusOn(r.Record.Title, r.Record.Specs); taken == len(r.Record.Specs) {
		r.Fatal("one batch holds them all")
	}
	check(r.T, r.run(r.Context(), false))
	r.wantSummary("150 specs: 150 passed, 0 failed")
}

func testTwins(r *rig) {
	for _, order := range []string{"castor.fail", "pollux.fail"} {
		check(r.T, r.begin(Selection{Labels: "Twins"}).run(r.Context(), false, order))
		r.wantSummary("2 specs: 0 passed, 2 failed")
	}
}

func testDisruptive(r *rig) {
	r.begin(Selection{Labels: "Disruptive"}).Record.SharedKernel = false
	check(r.T, r.run(r.Context(), false))
	r.wantNoted("ran", "reboot/1")
	wantText(r.T, strings.Join(r.events, "\n"), "Run 1 serial")
}

func TestEarlierLogsAreKeptUntilANewRun(t *testing.T) {
	dir := t.TempDir()
	record, err := Open(dir)
	check(t, err)
	defer record.Close()
	for range 2 {
		check(t, errors.Join(os.Mkdir(filepath.Join(dir, clusterLogs), 0o755), record.SetLogsAside(), record.SetLogsAside()))
	}
	kept, _ := filepath.Glob(filepath.Join(dir, clusterLogs+"*"))
	check(t, record.Begin(Plan{}))
	if left, _ := filepath.Glob(filepath.Join(dir, clusterLogs+"*")); len(kept) != 2 || len(left) != 0 {
		t.Errorf("kept %q, and a new run left %q", kept, left)
	}
}

func TestOnlyTheSpecsNamespacesAreRemoved(t *testing.T) {
	client := fake.NewClientset(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "mine"}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "pods-1234", Labels: map[string]string{runLabel: "x"}}},
	)
	for _, step := range []struct {
		run  func() error
		left int
	}{{func() error { return Settle(t.Context(), client) }, 2}, {func() error { return RemoveLeftovers(t.Context(), client) }, 1}} {
		check(t, step.run())
		if list, err := client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != step.left || list.Items[0].Name != "mine" {
			t.Errorf("got %v, %v, want %d namespaces", list, err, step.left)
		}
	}
}

func TestShape(t *testing.T) {
	spec := config.Default()
	check(t, spec.Resolve())
	check(t, CheckShape(spec))
	spec.Nodes.Count, spec.Pools = 1, []config.Pool{{Name: "gpu", Count: 3, Taints: []string{"gpu=yes:NoSchedule"}}}
	spec.KubeProxy.RunAs, spec.Addons.Enabled = config.RunAsNone, nil
	wantError(t, CheckShape(spec), "nodes.count", "has 1", "kubeProxy.runAs", "addons.enabled.coredns")
	spec.Pools[0].Taints, spec.Addons.Dirs = []string{"gpu=yes:PreferNoSchedule"}, []string{"/own"}
	check(t, CheckShape(spec))
}
