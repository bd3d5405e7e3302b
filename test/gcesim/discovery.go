package gcesim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// schema describes a value or a parameter.
type schema struct {
	Ref                   string `json:"$ref"`
	Type, Format, Pattern string
	Enum                  []string
	Properties            map[string]*schema
	AdditionalProperties  *schema
	Items                 *schema
	Annotations           struct{ Required []string }
	Required              bool
}

type method struct {
	ID, Path, FlatPath, HTTPMethod string
	Parameters                     map[string]*schema
	Request                        *schema
	Scopes                         []string

	document *document
	segments []string
}

type document struct {
	ServicePath string
	Parameters  map[string]*schema
	Schemas     map[string]*schema
	resource
}

type resource struct {
	Methods   map[string]*method
	Resources map[string]resource
}

type discovery struct {
	methods map[string]*method
	// byShape groups methods by HTTP method and the number of segments in their path.
	byShape  map[string][]*method
	patterns sync.Map
}

// sdkDir is the folder of the SDK's module, or GCESIM_SDK on a machine that has no Go.
func sdkDir() (string, error) {
	if dir := os.Getenv("GCESIM_SDK"); dir != "" {
		return dir, nil
	}
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	return strings.TrimSpace(string(dir)), err
}

var loadDiscovery = sync.OnceValues(func() (*discovery, error) {
	dir, err := sdkDir()
	if err != nil {
		return nil, fmt.Errorf("find the SDK's discovery documents with `go list`: %w", err)
	}
	d := &discovery{methods: map[string]*method{}, byShape: map[string][]*method{}}
	for _, api := range []string{"compute", "storage", "cloudresourcemanager", "iam"} {
		data, err := os.ReadFile(filepath.Join(dir, api, "v1", api+"-api.json"))
		if err != nil {
			return nil, err
		}
		doc := new(document)
		if err := json.Unmarshal(data, doc); err != nil {
			return nil, err
		}
		d.add(doc, doc.resource)
	}
	return d, nil
})

func (d *discovery) add(doc *document, r resource) {
	for _, m := range r.Methods {
		m.document, m.segments = doc, strings.Split(doc.ServicePath+m.Path, "/")
		if doc.ServicePath == "" {
			// These APIs have parameters that span segments, and a verb after a colon.
			m.segments = strings.Split(strings.Replace(m.FlatPath, ":", "/:", 1), "/")
		}
		shape := fmt.Sprint(m.HTTPMethod, len(m.segments))
		d.methods[m.ID], d.byShape[shape] = m, append(d.byShape[shape], m)
	}
	for _, below := range r.Resources {
		d.add(doc, below)
	}
}

// route finds the method whose path matches with the fewest parameters.
func (d *discovery) route(httpMethod, escapedPath string) (best *method, params map[string]string) {
	segments := strings.Split(escapedPath, "/")
candidates:
	for _, m := range d.byShape[fmt.Sprint(httpMethod, len(segments))] {
		for i, want := range m.segments {
			if want[0] != '{' && want != segments[i] {
				continue candidates
			}
		}
		found := map[string]string{}
		for i, want := range m.segments {
			if want[0] == '{' {
				found[strings.Trim(want, "{+}")], _ = url.PathUnescape(segments[i])
			}
		}
		if best == nil || len(found) < len(params) {
			best, params = m, found
		}
	}
	return best, params
}

func (d *discovery) parse(h *http.Request) (*request, *refusal) {
	r := &request{query: h.URL.Query(), header: h.Header}
	path, upload := strings.CutPrefix(strings.TrimPrefix(h.URL.EscapedPath(), "/"), "upload/")
	resource, verb, custom := strings.Cut(path, ":")
	if bucket, object, _ := strings.Cut(path, "/"); bucket == "v1" && custom {
		path = resource + "/:" + verb
	} else if bucket != "compute" && bucket != "storage" {
		// Cloud Storage also serves objects as /BUCKET/OBJECT.
		path = "storage/v1/b/" + bucket + "/o/" + url.PathEscape(object)
		r.query.Set("alt", "media")
	}
	m, params := d.route(h.Method, path)
	if m == nil {
		return nil, refuse(http.StatusBadRequest, "notSimulated", "No method of the API is %s %s", h.Method, h.URL.Path)
	}
	if strings.Contains(m.Path, "{+resource}:") {
		params["resource"] = strings.TrimPrefix(resource, "v1/")
	}
	r.method, r.verb, r.params = m.ID, m.ID[strings.LastIndex(m.ID, ".")+1:], params
	r.path = strings.TrimPrefix(strings.TrimPrefix(path, m.document.ServicePath), "projects/"+params["project"]+"/")
	if h.Body != nil {
		var err error
		if r.body, err = io.ReadAll(h.Body); err != nil {
			return nil, invalid("Incomplete body: %v", err)
		}
	}
	if err := d.checkParameters(m, r); err != nil || m.Request == nil || upload {
		return r, err
	}
	var body map[string]any
	if err := json.Unmarshal(r.body, &body); err != nil {
		return nil, refuse(http.StatusBadRequest, "parseError", "Invalid JSON payload received: %v", err)
	}
	if r.verb == "insert" {
		r.path += fmt.Sprint("/", body["name"])
	}
	return r, d.check(m, m.Request, body, "resource")
}

func (d *discovery) checkParameters(m *method, r *request) *refusal {
	for name := range r.query {
		if m.Parameters[name] == nil && m.document.Parameters[name] == nil {
			return invalid("Unknown parameter %q for %s", name, m.ID)
		}
	}
	for name, s := range m.Parameters {
		value, given := r.params[name]
		if !given {
			value, given = r.query.Get(name), r.query.Has(name)
		}
		if !given && s.Required {
			return refuse(http.StatusBadRequest, "required", "Required parameter %q is missing", name)
		}
		if given && s.Type == "string" {
			if err := d.checkString(s, value, name); err != nil {
				return err
			}
		}
	}
	if id, err := uuid.Parse(r.query.Get("requestId")); r.query.Has("requestId") && (err != nil || id == uuid.Nil) {
		return invalid("Invalid value for field 'requestId'. Must be a valid, nonzero UUID")
	}
	return nil
}

func (d *discovery) check(m *method, s *schema, value any, field string) *refusal {
	if s.Ref != "" {
		s = m.document.Schemas[s.Ref]
	}
	wrongType := func(types ...string) *refusal {
		if s.Type == "any" || slices.Contains(types, s.Type) {
			return nil
		}
		return invalid("Invalid value for field '%s'. Must be of type %s", field, s.Type)
	}
	switch value := value.(type) {
	case bool:
		return wrongType("boolean")
	case float64:
		return wrongType("integer", "number")
	case string:
		return first(wrongType("string"), d.checkString(s, value, field))
	case []any:
		if err := wrongType("array"); err != nil {
			return err
		}
		for i, item := range value {
			if err := d.check(m, s.Items, item, fmt.Sprintf("%s[%d]", field, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		return first(wrongType("object"), d.checkObject(m, s, value, field))
	}
	return nil
}

func (d *discovery) checkObject(m *method, s *schema, object map[string]any, field string) *refusal {
	for name, property := range s.Properties {
		// The document calls more fields required than the API insists on, but never wrongly these.
		enforced := name == "name" || name == "targetSize" || name == "machineType" || name == "network" || name == "destRange"
		if _, given := object[name]; !given && enforced && slices.Contains(property.Annotations.Required, m.ID) {
			return refuse(http.StatusBadRequest, "required", "Required field '%s.%s' not specified", field, name)
		}
	}
	for name, value := range object {
		property := s.Properties[name]
		if property == nil {
			property = s.AdditionalProperties
		}
		if property == nil {
			return invalid("Unknown name %q at '%s'", name, field)
		}
		if err := d.check(m, property, value, field+"."+name); err != nil {
			return err
		}
	}
	return nil
}

func (d *discovery) checkString(s *schema, value, field string) *refusal {
	if _, err := strconv.ParseUint(strings.TrimPrefix(value, "-"), 10, 64); err != nil && strings.HasSuffix(s.Format, "int64") {
		return invalid("Invalid value for field '%s': '%s'. Must be an integer", field, value)
	}
	if len(s.Enum) > 0 && !slices.Contains(s.Enum, value) {
		return invalid("Invalid value for field '%s': '%s'. Must be one of %v", field, value, s.Enum)
	}
	if s.Pattern == "" {
		return nil
	}
	pattern, known := d.patterns.Load(s.Pattern)
	if !known {
		pattern = regexp.MustCompile("^(?:" + s.Pattern + ")$")
		d.patterns.Store(s.Pattern, pattern)
	}
	if !pattern.(*regexp.Regexp).MatchString(value) {
		return invalid("Invalid value for field '%s': '%s'. Must be a match of regex '%s'", field, value, s.Pattern)
	}
	return nil
}

func first(refusals ...*refusal) *refusal {
	for _, r := range refusals {
		if r != nil {
			return r
		}
	}
	return nil
}
