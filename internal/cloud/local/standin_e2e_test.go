//go:build e2e && linux

package local

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	testNodePort   = 30080
	testHealthPort = 10256
	// unhealthyFile makes a machine fail its health checks.
	unhealthyFile = "/run/unhealthy"
)

// TestMain lets the test binary stand in for kube-up.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "internal" {
		os.Exit(m.Run())
	}
	var err error
	switch args := os.Args[3:]; os.Args[2] {
	case "supervisor":
		err = SupervisorMain(context.Background(), args)
	case "agent":
		err = standInAgent()
	case "driver":
		err = standInDriver(args[0], args[1])
	case "call":
		var answer string
		answer, err = call(http.DefaultClient, args[0], args[1], strings.Join(args[2:], " "))
		fmt.Print(answer)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func call(client *http.Client, method, url, body string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Close = true
	request.Header.Set("Metadata-Flavor", "Google")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, answer)
	}
	return strings.TrimSpace(string(answer)), err
}

// standInAgent runs shell commands on the agent's port, and answers with its name as an API server and on a NodePort.
// Its metadata is a certificate and key.
func standInAgent() error {
	name, _ := os.Hostname()
	keys := askMetadata("GET", "attributes/"+nodeconfig.MetadataKey, "")
	certificate, err := tls.X509KeyPair([]byte(keys), []byte(keys))
	if err != nil {
		return err
	}
	sayName := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(unhealthyFile); err == nil && strings.HasSuffix(r.URL.Path, "z") {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, name)
	})
	for port, handler := range map[int]http.Handler{
		nodeconfig.AgentPort: http.HandlerFunc(runShell), nodeconfig.APIServerPort: sayName, testNodePort: sayName, testHealthPort: sayName,
	} {
		listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
		if err != nil {
			return err
		}
		if port == nodeconfig.APIServerPort {
			listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
		}
		go func() { _ = http.Serve(listener, handler) }()
	}
	packets, err := net.ListenPacket("udp4", fmt.Sprint(":", testNodePort))
	if err != nil {
		return err
	}
	fmt.Println("booted", name)
	askMetadata("PUT", "guest-attributes/"+nodeconfig.AgentKeyAttribute, "key of "+name)
	for {
		_, client, err := packets.ReadFrom(make([]byte, 100))
		if err != nil {
			return err
		}
		_, _ = packets.WriteTo([]byte(name), client)
	}
}

// askMetadata outwaits a dead supervisor.
func askMetadata(method, path, body string) string {
	for ; ; time.Sleep(50 * time.Millisecond) {
		answer, err := call(http.DefaultClient, method, "http://"+os.Getenv("GCE_METADATA_HOST")+"/computeMetadata/v1/instance/"+path, body)
		if err == nil {
			return answer
		}
		log.Print(err)
	}
}

func runShell(w http.ResponseWriter, r *http.Request) {
	script, _ := io.ReadAll(r.Body)
	output, err := exec.Command("sh", "-ec", `call() { /proc/1/exe internal call "$@"; }; `+string(script)).CombinedOutput()
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = w.Write(output)
}
