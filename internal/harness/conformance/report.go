package conformance

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/kube-up/kube-up/internal/base/files"
)

// kind is how a spec counts.
type kind int

const (
	kindPassed kind = iota
	kindFailed
	kindSkipped
	kindLeftOut
	kindUnrun
)

const whyLeftOut = "it is marked Disruptive, and local machines share this computer's kernel"

// standing is a spec's last result, and the failures that came before it.
type standing struct {
	kind    kind
	last    result
	earlier []result
}

func (r *Record) standingOf(spec Spec) standing {
	attempts := r.attempts[spec.Name]
	if len(attempts) == 0 && r.LeavesOut(spec) {
		return standing{kind: kindLeftOut}
	} else if len(attempts) == 0 {
		return standing{kind: kindUnrun}
	}
	found := standing{kind: kindFailed, last: attempts[len(attempts)-1], earlier: attempts[:len(attempts)-1]}
	switch found.last.State {
	case passed:
		found.kind = kindPassed
	case skipped:
		found.kind = kindSkipped
	}
	return found
}

type counts [kindUnrun + 1]int

func (r *Record) counts() (c counts) {
	for _, spec := range r.Specs {
		c[r.standingOf(spec).kind]++
	}
	return c
}

// Verdict fails unless every spec has passed, skipped itself or been left out.
func (r *Record) Verdict() error {
	switch c := r.counts(); {
	case c[kindUnrun] > 0:
		return fmt.Errorf("%d of %d specs failed, and %d have no result", c[kindFailed], len(r.Specs), c[kindUnrun])
	case c[kindFailed] > 0:
		return fmt.Errorf("%d of %d specs failed", c[kindFailed], len(r.Specs))
	}
	return nil
}

// Summarize names every spec that has a result other than a pass at the first attempt, and ends with the counts.
func (r *Record) Summarize(out io.Writer) {
	var retried int
	var lists [kindUnrun + 1]strings.Builder
	for _, spec := range r.Specs {
		found, line := r.standingOf(spec), spec.Name
		if len(found.earlier) > 0 {
			line += fmt.Sprintf(" (attempt %d)", len(found.earlier)+1)
		}
		if found.kind == kindPassed && len(found.earlier) == 0 {
			continue
		}
		switch found.kind {
		case kindPassed:
			retried++
		case kindSkipped:
			line += ": " + firstLine(found.last.Message)
		}
		_, _ = fmt.Fprintf(&lists[found.kind], "  %s\n", line)
	}
	for _, section := range []struct {
		kind    kind
		heading string
	}{
		{kindLeftOut, "Left out, since each is marked Disruptive and local machines share this computer's kernel"},
		{kindSkipped, "Skipped by the spec itself"}, {kindPassed, "Passed only when run again"}, {kindFailed, "Failed"},
	} {
		if list := lists[section.kind].String(); list != "" {
			_, _ = fmt.Fprintf(out, "%s:\n%s", section.heading, list)
		}
	}
	c, again := r.counts(), ""
	if retried > 0 {
		again = fmt.Sprintf(" (%d only when run again)", retried)
	}
	_, _ = fmt.Fprintf(out, "Kubernetes %s, %d specs: %d passed%s, %d failed, %d skipped, %d left out, %d not run\n",
		r.Kubernetes, len(r.Specs), c[kindPassed], again, c[kindFailed], c[kindSkipped], c[kindLeftOut], c[kindUnrun])
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

// junitCase shows earlier attempts as Maven's Surefire does, which CI systems know.
type junitCase struct {
	Name      string      `xml:"name,attr"`
	ClassName string      `xml:"classname,attr"`
	Time      float64     `xml:"time,attr"`
	Failure   *junitNote  `xml:"failure"`
	Error     *junitNote  `xml:"error"`
	Skipped   *junitNote  `xml:"skipped"`
	Flaky     []junitNote `xml:"flakyFailure"`
	Rerun     []junitNote `xml:"rerunFailure"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

func noteOf(r result) junitNote {
	return junitNote{Message: cmp.Or(r.Message, string(r.State)), Type: string(r.State), Text: r.Output}
}

// writeJUnit shows a spec that has no result as an error, so that a killed run never looks green.
func (r *Record) writeJUnit() error {
	c := r.counts()
	suite := junitSuite{Name: r.Title, Tests: len(r.Specs), Failures: c[kindFailed], Errors: c[kindUnrun], Skipped: c[kindSkipped] + c[kindLeftOut]}
	var milliseconds int64
	for _, spec := range r.Specs {
		found := r.standingOf(spec)
		// Dashboards know a spec by the name that e2e.test's own JUnit gives it.
		one := junitCase{Name: "[It] " + spec.Name, ClassName: r.Title, Time: found.last.Seconds}
		earlier := &one.Flaky
		switch found.kind {
		case kindFailed:
			one.Failure, earlier = new(noteOf(found.last)), &one.Rerun
		case kindSkipped:
			one.Skipped = &junitNote{Message: found.last.Message}
		case kindLeftOut:
			one.Skipped = &junitNote{Message: "left out by kube-up: " + whyLeftOut}
		case kindUnrun:
			one.Error = &junitNote{Message: "the spec has not run to its end"}
		}
		for _, attempt := range found.earlier {
			*earlier = append(*earlier, noteOf(attempt))
		}
		suite.Cases, milliseconds = append(suite.Cases, one), milliseconds+int64(one.Time*1000)
	}
	suite.Time = float64(milliseconds) / 1000
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	return files.Write(r.path(junitFile), []byte(xml.Header+string(data)+"\n"), 0o644)
}
