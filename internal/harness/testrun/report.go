package testrun

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
)

// jobVersion is a key of metadata.json that kubetest2's testers add. They fail if it is there already.
const jobVersion = "job-version"

// report keeps junit_runner.xml and metadata.json, in kubetest2's form.
type report struct {
	suite, dir string
	began      time.Time
	cases      []testCase
	metadata   map[string]string
	// tested is set once no tester is still to come.
	tested bool
}

type testSuite struct {
	XMLName  xml.Name   `xml:"testsuite"`
	Name     string     `xml:"name,attr"`
	Failures int        `xml:"failures,attr"`
	Tests    int        `xml:"tests,attr"`
	Time     float64    `xml:"time,attr"`
	Cases    []testCase `xml:"testcase"`
}

type testCase struct {
	Name      string  `xml:"name,attr"`
	ClassName string  `xml:"classname,attr"`
	Time      float64 `xml:"time,attr"`
	Failure   string  `xml:"failure,omitempty"`
}

func secondsSince(began time.Time) float64 { return float64(time.Since(began).Milliseconds()) / 1000 }

// step runs a step as a test case. Until it ends the report shows it as failed, so a killed run never looks green.
func (r *report) step(ctx context.Context, name string, run func(context.Context) error) error {
	if run == nil {
		return nil
	}
	began, last := time.Now(), len(r.cases)
	r.cases = append(r.cases, testCase{Name: name, ClassName: r.suite, Failure: "the run was killed during this step"})
	// Run's last write reports a lasting failure.
	_ = r.write()
	err := context.Cause(ctx)
	if err == nil {
		err = run(ctx)
	}
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = cause
	}
	r.cases[last].Time, r.cases[last].Failure = secondsSince(began), ""
	if err != nil {
		r.cases[last].Failure = err.Error()
	}
	return err
}

func (r *report) write() error {
	suite := testSuite{Name: r.suite, Tests: len(r.cases), Time: secondsSince(r.began), Cases: r.cases}
	for _, c := range r.cases {
		if c.Failure != "" {
			suite.Failures++
		}
	}
	data, err := xml.MarshalIndent(suite, "", "  ")
	if err != nil {
		return err
	}
	return r.put("junit_runner.xml", append([]byte(xml.Header), data...))
}

// begin drops the files of an earlier run, whose keys a tester would refuse.
func (r *report) begin(metadata map[string]string) error {
	r.metadata = map[string]string{}
	return cmp.Or(r.put("metadata.json", []byte("{}")), r.addMetadata(metadata), r.write())
}

// addMetadata keeps what others have put into the file, as testers do.
func (r *report) addMetadata(more map[string]string) error {
	maps.Copy(r.metadata, more)
	var all map[string]any
	if data, err := os.ReadFile(filepath.Join(r.dir, "metadata.json")); err != nil || json.Unmarshal(data, &all) != nil || all == nil {
		all = map[string]any{}
	}
	for key, value := range r.metadata {
		if key != jobVersion || r.tested && (all[key] == nil || all[key] == "") {
			all[key] = value
		}
	}
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	return r.put("metadata.json", data)
}

func (r *report) put(name string, data []byte) error {
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	return files.Write(filepath.Join(r.dir, name), append(data, '\n'), 0o644)
}
