package metadata

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func newServer(t *testing.T) (*Server, Instance) {
	key, err := NewKey()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := NewSigner(key)
	if err != nil {
		t.Fatal(err)
	}
	// Requests from httptest come from this address.
	instance := Instance{
		Name: "vm", ID: 1<<62 + 1, Zone: "z-a", MachineType: "small", Network: "net", Address: netip.MustParseAddr("192.0.2.1"),
		Attributes: map[string]string{"my-key": "value"}, GuestFile: filepath.Join(t.TempDir(), "guest"),
	}
	server := New(Project{ID: "p", Number: 7}, signer)
	server.Set([]Instance{instance})
	return server, instance
}

func ask(server *Server, method, path, body string, changes ...func(*http.Request)) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, apiRoot+"/"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Metadata-Flavor", "Google")
	for _, change := range changes {
		change(request)
	}
	server.ServeHTTP(response, request)
	return response
}

func TestValues(t *testing.T) {
	server, instance := newServer(t)
	for _, test := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"GET", "instance/id", "", 200, "4611686018427387905"},
		{"GET", "instance/zone", "", 200, "projects/7/zones/z-a"},
		{"GET", "instance/name?alt=json", "", 200, `"vm"`},
		{"GET", "instance/network-interfaces/0/ip", "", 200, "192.0.2.1"},
		{"GET", "instance/attributes/my-key", "", 200, "value"},
		{"GET", "instance/attributes/?recursive=true", "", 200, `{"my-key":"value"}`},
		{"GET", "project/", "", 200, "attributes/\nnumeric-project-id\nproject-id\n"},
		{"GET", "project/?recursive=true", "", 200, `{"attributes":{},"numericProjectId":7,"projectId":"p"}`},
		{"GET", "project", "", 301, ""},
		{"GET", "instance/attributes/absent", "", 404, ""},
		{"GET", "instance/name/below", "", 404, ""},
		{"GET", "instance/service-accounts/default/token", "", 404, ""},
		{"GET", "instance/service-accounts/default/identity", "", 400, ""},
		{"PUT", "instance/attributes/my-key", "x", 405, ""},
		{"PUT", "instance/guest-attributes/a", "x", 400, ""},
		{"PUT", "instance/guest-attributes/a/big", strings.Repeat("x", guestLimit), 413, ""},
		{"PUT", "instance/guest-attributes/a/b", "one", 200, ""},
		{"PUT", "instance/guest-attributes/a/c", "two", 200, ""},
		{"GET", "instance/guest-attributes/a/b", "", 200, "one"},
		{"DELETE", "instance/guest-attributes/a/b", "", 200, ""},
		{"GET", "instance/guest-attributes/a/", "", 200, "c\n"},
	} {
		response := ask(server, test.method, test.path, test.body)
		if response.Code != test.status || test.status == 200 && response.Body.String() != test.want || response.Header().Get("Metadata-Flavor") != "Google" {
			t.Errorf("%s %s: got %d %q", test.method, test.path, response.Code, response.Body)
		}
	}
	if stored := GuestAttributes(instance.GuestFile); len(stored) != 1 || stored["a/c"] != "two" {
		t.Errorf("stored %v", stored)
	}
}

func TestRefusals(t *testing.T) {
	server, _ := newServer(t)
	for name, change := range map[string]func(*http.Request){
		"no header": func(r *http.Request) { r.Header.Del("Metadata-Flavor") },
		"forwarded": func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.9") },
		"stranger":  func(r *http.Request) { r.RemoteAddr = "192.0.2.9:1" },
	} {
		if response := ask(server, "GET", "instance/name", "", change); response.Code != http.StatusForbidden {
			t.Errorf("%s: got %d", name, response.Code)
		}
	}
}

func TestWaitForChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, instance := newServer(t)
		const path = "instance/attributes/my-key?wait_for_change=true"
		first := ask(server, "GET", path+"&timeout_sec=5", "")
		answers := make(chan string, 1)
		go func() { answers <- ask(server, "GET", path, "").Body.String() }()
		synctest.Wait()
		server.Set([]Instance{instance})
		synctest.Wait()
		instance.Attributes = map[string]string{"my-key": "new"}
		server.Set([]Instance{instance})
		missed := ask(server, "GET", path+"&last_etag="+first.Header().Get("ETag"), "")
		if got := []string{first.Body.String(), <-answers, missed.Body.String()}; !slices.Equal(got, []string{"value", "new", "new"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestIdentityTokenVerifiesWithTheKeySet(t *testing.T) {
	server, _ := newServer(t)
	decode := func(text string) []byte {
		data, _ := base64.RawURLEncoding.DecodeString(text)
		return data
	}
	var set struct{ Keys []struct{ Kid, X, Y string } }
	keys := ask(server, "GET", "", "", func(r *http.Request) { r.URL.Path, r.Header = KeysPath, nil })
	if err := json.Unmarshal(keys.Body.Bytes(), &set); err != nil {
		t.Fatal(err)
	}
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, decode(set.Keys[0].X), decode(set.Keys[0].Y)))
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(ask(server, "GET", "instance/service-accounts/default/identity?audience=me&format=full", "").Body.String(), ".")
	digest, signature := sha256.Sum256([]byte(parts[0]+"."+parts[1])), decode(parts[2])
	if !ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:])) {
		t.Error("the signature is wrong")
	}
	text := string(decode(parts[0])) + string(decode(parts[1]))
	for _, want := range []string{set.Keys[0].Kid, `"aud":"me"`, `"exp":`, `"instance_id":"4611686018427387905"`, `"instance_name":"vm"`, `"project_id":"p"`, `"zone":"z-a"`} {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
}
