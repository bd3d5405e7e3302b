// Package layerstore describes the folder in which a master keeps loaded images, and how a local host lends its content
// to other machines.
//
// A loan is made of hard links, so the borrower depends on nothing afterwards, and the kernel frees a file with its last
// user. The host keeps no copy and no record.
package layerstore

import (
	_ "crypto/sha256" // go-digest knows only the algorithms that are linked.
	"os"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	// Dir is the folder, on a machine.
	Dir = nodeconfig.AgentDir + "/images"
	// Index is the file in Dir that holds the agentapi.Images.
	Index = "index.json"
	// Borrowed is the folder in Dir where the host puts what it lends. It exists only while the agent borrows.
	Borrowed = "borrowed"
	// LendPath is where an agent asks the local metadata address for the item whose name follows.
	LendPath = "/kube-up/lend/"
)

// Blob returns the name of the item that is a blob's file.
func Blob(sum string) string { return "blob-" + strings.TrimPrefix(sum, "sha256:") }

// Unpacked returns the name of the item that is an unpacked layer's folder. It goes by the chain ID, since a layer
// unpacks differently on other layers.
func Unpacked(chainID string) string { return "unpacked-" + strings.TrimPrefix(chainID, "sha256:") }

// IsItem reports whether Blob or Unpacked returns the name for a sound digest.
func IsItem(name string) bool {
	kind, hex, _ := strings.Cut(name, "-")
	return (kind == "blob" || kind == "unpacked") && digest.SHA256.Validate(hex) == nil
}

// Held is a layer's blob that a master on this host keeps.
type Held struct {
	agentapi.Blob
	Open func() (*os.File, error)
}
