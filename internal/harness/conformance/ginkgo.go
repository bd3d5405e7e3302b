package conformance

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
)

// suiteReport is what we read of the JSON that ginkgo writes once a suite has ended.
type suiteReport struct {
	SuiteDescription string
	SpecReports      []specReport
}

type specReport struct {
	ContainerHierarchyTexts    []string
	ContainerHierarchyLabels   [][]string
	LeafNodeType, LeafNodeText string
	LeafNodeLabels             []string
	State                      state
	RunTime                    time.Duration
	Failure                    struct{ Message string }
	CapturedGinkgoWriterOutput string
}

func readReport(path string) (suiteReport, error) {
	var suites []suiteReport
	if err := files.ReadJSON(path, &suites); err != nil {
		return suiteReport{}, err
	}
	if len(suites) != 1 {
		return suiteReport{}, errors.New("ginkgo's report is not that of one suite")
	}
	return suites[0], nil
}

// isSpec is false for the suite's own set-up and teardown.
func (r specReport) isSpec() bool { return r.LeafNodeType == "It" }

func (r specReport) name() string {
	texts := append(slices.Clone(r.ContainerHierarchyTexts), r.LeafNodeText)
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}

func (r specReport) labels() (labels []string) {
	for _, label := range append(slices.Concat(r.ContainerHierarchyLabels...), r.LeafNodeLabels...) {
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

// result is false for a spec that did not run to its end. One that skips itself gives a reason.
func (r specReport) result() (result, bool) {
	ended := r.State.isVerdict() && (r.State != skipped || r.Failure.Message != "")
	return newResult(r.name(), r.State, r.RunTime.Seconds(), r.Failure.Message, r.CapturedGinkgoWriterOutput), ended
}

const delimiter = "------------------------------"

// A follower reads results from the output of ginkgo -v, which is the only place that has them before the suite ends.
// Each spec has a block between two delimiters, in which two lines that are not indented give its title and verdict.
type follower struct {
	onResult func(result)
	// names maps titles to the names of specs.
	names           map[string]string
	verdict, marker *regexp.Regexp
	partial         []byte
	block           []string
}

func newFollower(specs []Spec, onResult func(result)) *follower {
	f := &follower{
		onResult: onResult, names: map[string]string{},
		verdict: regexp.MustCompile(`^[•S] (?:\[([A-Z]+)\] )?(?:DURING REPETITION #\d+ )?\[([\d.]+) seconds\]$`),
		// The title of a spec that failed shows where it did.
		marker: regexp.MustCompile(`^TOP-LEVEL |\[(?:It|(?:Just|Report)?(?:Before|After)(?:Each|All)|DeferCleanup(?: \(\w+\))?)\]`),
	}
	for _, spec := range specs {
		title := spec.Name
		if len(spec.Labels) > 0 {
			title += " [" + strings.Join(spec.Labels, ", ") + "]"
		}
		f.names[f.plain(title)] = spec.Name
	}
	return f
}

func (f *follower) plain(title string) string { return squash(f.marker.ReplaceAllString(title, "")) }

func (f *follower) Write(data []byte) (int, error) {
	for _, b := range data {
		if b != '\n' {
			f.partial = append(f.partial, b)
			continue
		}
		line := string(f.partial)
		if f.partial = f.partial[:0]; line == delimiter {
			f.endBlock()
		} else {
			f.block = append(f.block, line)
		}
	}
	return len(data), nil
}

func (f *follower) endBlock() {
	block := f.block
	f.block = nil
	var name string
	var verdict []string
	for _, line := range block {
		if match := f.verdict.FindStringSubmatch(line); match != nil {
			verdict = match
		} else if name == "" && !strings.HasPrefix(line, "  ") {
			name = f.names[f.plain(line)]
		}
	}
	if name == "" || verdict == nil {
		return
	}
	outcome := passed
	if verdict[1] != "" {
		outcome = state(strings.ToLower(verdict[1]))
	}
	if outcome.isVerdict() {
		seconds, _ := strconv.ParseFloat(verdict[2], 64)
		f.onResult(newResult(name, outcome, seconds, messageIn(block, verdict[1]), strings.Join(block, "\n")))
	}
}

// messageIn finds why a spec failed or skipped itself. The timeline has lines that begin alike, and say only where.
func messageIn(block []string, verdict string) string {
	prefix := "  [" + verdict + "] "
	start := slices.IndexFunc(block, func(line string) bool {
		return strings.HasPrefix(line, prefix) && !strings.HasPrefix(line, prefix+"in [")
	})
	if start < 0 {
		return ""
	}
	var lines []string
	for _, line := range block[start:] {
		if strings.HasPrefix(line, "  In [") {
			break
		}
		lines = append(lines, strings.TrimPrefix(strings.TrimPrefix(line, prefix), "  "))
	}
	return strings.Join(lines, "\n")
}
