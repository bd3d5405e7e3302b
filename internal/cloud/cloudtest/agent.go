package cloudtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// report is what the stand-in agent tells whoever connects.
type report struct {
	Name, Config string
	// Boots is counted on the machine's lasting disk.
	Boots int
}

// Agent stands in for `kube-up internal agent`. The suite's machines run the test binary, so its TestMain must call
// Agent when it gets those arguments.
func Agent() error {
	name, err := callMetadata(http.MethodGet, "name", "")
	if err != nil {
		return err
	}
	config, err := callMetadata(http.MethodGet, "attributes/"+nodeconfig.MetadataKey, "")
	if err != nil {
		return err
	}
	boots, err := countBoot()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", fmt.Sprint(":", nodeconfig.AgentPort))
	if err != nil {
		return err
	}
	fmt.Println(greeting(name))
	if _, err := callMetadata(http.MethodPut, "guest-attributes/"+nodeconfig.AgentKeyAttribute, keyOf(name)); err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		_ = json.NewEncoder(conn).Encode(report{name, config, boots})
		_ = conn.Close()
	}
}

func greeting(name string) string { return "the stand-in agent runs on " + name }
func keyOf(name string) string    { return "key-of-" + name }

func countBoot() (int, error) {
	if err := os.MkdirAll(nodeconfig.AgentDir, 0o700); err != nil {
		return 0, err
	}
	path := filepath.Join(nodeconfig.AgentDir, "boots")
	tally, _ := os.ReadFile(path)
	return len(tally) + 1, os.WriteFile(path, append(tally, '|'), 0o600)
}

func callMetadata(method, path, body string) (string, error) {
	host := cmp.Or(os.Getenv("GCE_METADATA_HOST"), "169.254.169.254")
	request, err := http.NewRequest(method, "http://"+host+"/computeMetadata/v1/instance/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return string(answer), err
}
