package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/pkg/config"
)

// The files of a run, in the folder for artifacts.
const (
	planFile    = "conformance.json"
	resultsFile = "results.jsonl"
	logFile     = "e2e.log"
	junitFile   = "junit_01.xml"
	clusterLogs = "cluster-logs"

	format = 1
	// keptOutput is how much of the end of a failed spec's output its result holds. The log has it all.
	keptOutput = 64 << 10
)

// state is ginkgo's word for how a spec ended.
type state string

const (
	passed  state = "passed"
	skipped state = "skipped"
)

func (s state) isFailure() bool {
	return slices.Contains([]state{"failed", "panicked", "timedout", "aborted"}, s)
}

// isVerdict is false for a spec that was interrupted, or never began.
func (s state) isVerdict() bool { return s == passed || s == skipped || s.isFailure() }

// result is one attempt at a spec, and one line of the results' file.
type result struct {
	Name    string    `json:"name"`
	State   state     `json:"state"`
	Seconds float64   `json:"seconds"`
	Ended   time.Time `json:"ended"`
	Message string    `json:"message,omitempty"`
	Output  string    `json:"output,omitempty"`
}

func newResult(name string, outcome state, seconds float64, message, output string) result {
	r := result{Name: name, State: outcome, Seconds: seconds, Ended: time.Now().UTC().Truncate(time.Second), Message: message}
	if outcome.isFailure() {
		r.Output = strings.ToValidUTF8(output[max(0, len(output)-keptOutput):], "")
	}
	return r
}

// Plan is what a run must remember in order to be resumed. It holds no setting that may be secret.
type Plan struct {
	Version int `json:"version"`
	// Kubernetes is the full version, and Build the path of the user's own build, if it is one.
	Kubernetes string `json:"kubernetes"`
	Build      string `json:"build,omitempty"`
	// Cluster, Provider and Created say where the specs last ran. Borrowed is true if the run did not make that cluster.
	Cluster  string    `json:"cluster"`
	Provider string    `json:"provider"`
	Created  time.Time `json:"created,omitzero"`
	Borrowed bool      `json:"borrowed,omitempty"`
	// SharedKernel is true if the machines are on this computer, where no disruptive spec may run.
	SharedKernel bool `json:"sharedKernel,omitempty"`

	Labels   string   `json:"labels"`
	Archives []string `json:"archives,omitempty"`
	Args     []string `json:"args,omitempty"`
	Listing
}

// Record is a run as its folder holds it.
type Record struct {
	Plan
	dir      string
	lock     *flock.Flock
	attempts map[string][]result
}

// Open reads the run in a folder, and keeps other runs out until Close. Without a run, the record has no specs.
func Open(dir string) (*Record, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("the folder for artifacts: %w", err)
	}
	r := &Record{dir: dir, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY)), attempts: map[string][]result{}}
	if free, err := r.lock.TryLock(); err != nil {
		return nil, err
	} else if !free {
		return nil, config.Problems{{Setting: "--artifacts", Message: "another run is using " + dir + ": choose another folder"}}
	}
	err := files.ReadVersioned(r.path(planFile), format, &r.Plan)
	if err == nil {
		err = r.readResults()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close lets other runs use the folder.
func (r *Record) Close() { _ = r.lock.Unlock() }

func (r *Record) path(name string) string { return filepath.Join(r.dir, name) }

// readResults passes over a line that a crash cut short, so that its spec runs again.
func (r *Record) readResults() error {
	data, err := os.ReadFile(r.path(resultsFile))
	for line := range bytes.Lines(data) {
		var found result
		if json.Unmarshal(line, &found) == nil && found.State.isVerdict() {
			r.attempts[found.Name] = append(r.attempts[found.Name], found)
		}
	}
	return err
}

// Unfinished reports whether the run has results, and specs that have none.
func (r *Record) Unfinished() bool { return len(r.attempts) > 0 && len(r.Due(r.Specs, false)) > 0 }

// Begin replaces the folder's run with a new one.
func (r *Record) Begin(plan Plan) error {
	earlier, _ := fs.Glob(os.DirFS(r.dir), clusterLogs+"-[0-9]*")
	for _, name := range append(earlier, clusterLogs, planFile, resultsFile, logFile) {
		if err := files.RemoveTree(r.path(name)); err != nil {
			return err
		}
	}
	r.Plan, r.attempts = plan, map[string][]result{}
	return r.save()
}

// Continue takes a plan in place of the stored one, and keeps the specs and results that the run has.
func (r *Record) Continue(plan Plan) error {
	known := map[string]bool{}
	for _, spec := range r.Specs {
		known[spec.Name] = true
	}
	plan.Specs = append(slices.DeleteFunc(slices.Clone(plan.Specs), func(spec Spec) bool { return known[spec.Name] }), r.Specs...)
	slices.SortStableFunc(plan.Specs, func(a, b Spec) int { return strings.Compare(a.Name, b.Name) })
	r.Plan = plan
	return r.save()
}

// SetLogsAside keeps the logs of the last cluster from being overwritten: earlier failures are explained there.
func (r *Record) SetLogsAside() error {
	for n := 1; ; n++ {
		aside := r.path(fmt.Sprintf("%s-%d", clusterLogs, n))
		if _, err := os.Lstat(aside); err == nil {
			continue
		}
		if err := os.Rename(r.path(clusterLogs), aside); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
}

func (r *Record) save() error {
	r.Version = format
	data, err := json.MarshalIndent(r.Plan, "", " ")
	if err != nil {
		return err
	}
	if err := files.Write(r.path(planFile), append(data, '\n'), 0o644); err != nil {
		return err
	}
	return r.writeJUnit()
}

func (r *Record) add(found result) error {
	line, err := json.Marshal(found)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(r.path(resultsFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	if endsMidLine(file) {
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(append(line, '\n'))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	r.attempts[found.Name] = append(r.attempts[found.Name], found)
	return r.writeJUnit()
}

func endsMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

// LeavesOut reports whether a spec must not run on the plan's machines.
func (p Plan) LeavesOut(spec Spec) bool { return p.SharedKernel && spec.disruptive() }

// Due returns those of some specs that are still to run.
func (r *Record) Due(specs []Spec, retryFailed bool) []Spec {
	return slices.DeleteFunc(slices.Clone(specs), func(spec Spec) bool {
		found := r.standingOf(spec)
		return found.kind != kindUnrun && (found.kind != kindFailed || !retryFailed || r.LeavesOut(spec))
	})
}
