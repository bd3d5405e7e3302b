// Package agentapi defines the API that every machine's agent serves, and its client.
//
// Newer drivers speak to older agents, so paths and fields are added but never changed.
package agentapi

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

// The API's paths. Workers may call only PathJoin and PathTurn, and read PathImages and PathBlobs.
const (
	PathStatus       = "/v1/status"
	PathProbe        = "/v1/probe"
	PathApply        = "/v1/apply"
	PathLogs         = "/v1/logs"
	PathTail         = "/v1/tail"
	PathExec         = "/v1/exec"
	PathTunnel       = "/v1/tunnel"
	PathImages       = "/v1/images"
	PathOfferImages  = "/v1/offer-images"
	PathBlobs        = "/v1/blobs"
	PathSyncImages   = "/v1/sync-images"
	PathRemoveImages = "/v1/remove-images"
	PathBackup       = "/v1/backup"
	PathRestore      = "/v1/restore"
	PathJoin         = "/v1/join"
	PathTurn         = "/v1/turn"
	PathReplace      = "/v1/replace"
	PathEtcd         = "/v1/etcd"
	PathLeave        = "/v1/leave"
)

// The groups in client certificates of the agent authority.
const (
	DriverGroup = "kube-up:drivers"
	WorkerGroup = "kube-up:workers"
)

// MasterServerName asks a master for its certificate from the agent authority, in place of the pinned one.
const MasterServerName = "master.kube-up"

// JoinAudience is the audience of the identity token with which a worker joins a cluster.
func JoinAudience(clusterID string) string { return "kube-up:join:" + clusterID }

// KeyHash identifies a certificate's public key.
func KeyHash(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Status is an agent's account of its machine.
type Status struct {
	// Level is the agent's nodeconfig.Level.
	Level int `json:"level,omitempty"`
	// Applied is the generation of the last config that was put wholly in place.
	Applied int64 `json:"applied"`
	// Waiting is what keeps the agent from applying its config.
	Waiting *Problem `json:"waiting,omitempty"`
	// Failure is a component that keeps exiting.
	Failure        *Problem  `json:"failure,omitempty"`
	Booted         time.Time `json:"booted"`
	KubeletStarted time.Time `json:"kubeletStarted"`
	// AddonRevision is what the addon manager reports once it has read the current addons.
	AddonRevision string `json:"addonRevision,omitempty"`
	// LacksEtcdData is true of a master that is new to the cluster or has lost its data, until it runs as a learner.
	LacksEtcdData bool `json:"lacksEtcdData,omitempty"`
	// AwaitsKeys is true of a master that has never been configured.
	AwaitsKeys bool `json:"awaitsKeys,omitempty"`
	// Left is true of a master that has done what PathLeave asks.
	Left bool `json:"left,omitempty"`
	// Details are present only on request.
	Events       []progress.Event `json:"events,omitempty"`
	Certificates []Certificate    `json:"certificates,omitempty"`
}

// Problem is something wrong with one component; the component's name is also that of its log.
type Problem struct {
	Component string `json:"component,omitempty"`
	Message   string `json:"message"`
}

// Certificate says when one of a machine's certificates expires.
type Certificate struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// Apply gives an agent its config and secrets.
type Apply struct {
	Config  nodeconfig.NodeConfig `json:"config"`
	Private nodeconfig.Private    `json:"private"`
	// Roots go only to masters.
	Roots *pki.Roots `json:"roots,omitempty"`
	// RejoinEtcd has a master whose member was removed set its data aside, and join as a new one.
	RejoinEtcd bool `json:"rejoinEtcd,omitempty"`
}

// Etcd is what a master's own member knows of one etcd instance.
type Etcd struct {
	// Voters and Learners are the members' addresses. Without InQuorum they may be out of date, or unknown.
	Voters   []netip.Addr `json:"voters,omitempty"`
	Learners []netip.Addr `json:"learners,omitempty"`
	// InQuorum is true if the member votes, and a quorum has just confirmed that it is up to date.
	InQuorum bool `json:"inQuorum,omitempty"`
}

// Exec asks for a command to be run as root.
type Exec struct {
	Command  []string `json:"command"`
	Terminal bool     `json:"terminal,omitempty"`
}

// Logs chooses what a log collection holds besides /var/log.
type Logs struct {
	// Files are further paths; relative ones are below /var/log.
	Files []string `json:"files,omitempty"`
	// Services are systemd units, and Journal is the whole journal.
	Services []string `json:"services,omitempty"`
	Journal  bool     `json:"journal,omitempty"`
}

// Join is a worker's request to be let in.
type Join struct {
	IdentityToken string `json:"identityToken"`
}

// Joined holds a worker's credentials.
type Joined struct {
	BootstrapToken string                 `json:"bootstrapToken"`
	Certificates   map[string]pki.KeyPair `json:"certificates"`
	Private        nodeconfig.Private     `json:"private"`
}
