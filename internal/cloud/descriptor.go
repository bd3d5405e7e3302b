package cloud

import (
	"context"
	"time"

	"github.com/kube-up/kube-up/pkg/config"
)

// Descriptor is all that the driver knows of a provider before it opens one.
type Descriptor struct {
	// Name is the value of the setting provider.
	Name string
	// Open returns the provider of one cluster, which need not exist. It changes nothing.
	Open func(context.Context, Access) (Provider, error)
	// Prototype is a nil provider of Open's type, which shows the optional interfaces that it has.
	Prototype Provider

	// Home is the folder of its clusters' state. Empty means the user's own state folder.
	Home      string
	NeedsRoot bool
	// Timeout is the default of an operation's, and Poll the pause between two looks at a cluster.
	Timeout, Poll time.Duration
	// Architecture returns the GOARCH of the machines.
	Architecture func(config.Spec) string
	// CheckRelease refuses programs, or a version of Kubernetes, that the machines could not run, and warns of doubtful
	// ones. It passes over what is not known yet: an empty version, and programs that are not listed. It may be nil.
	CheckRelease func(ctx context.Context, spec config.Spec, kubernetes string, programs []Program) error
	// RevivesWorkers is true if a worker that is off comes back by itself.
	RevivesWorkers bool

	// Remote is nil if the machines are on this computer.
	Remote *Remote
	// Resources lists what a new cluster would consist of, with no credentials and no network. It may be nil.
	Resources func(Plan) ([]Resource, error)
	// Bill lists what a cluster costs money for while it runs. It may be nil.
	Bill func(config.Spec) []Charge
	// Rename gives a copy of a cluster's settings what it needs to run beside the original.
	Rename func(spec *config.Spec, name string)
	// Files maps settings to the user's files that they name, for Plan.Files. It may be nil.
	Files func(config.Spec) map[string]string
}

// Remote describes a provider whose clusters are in a project, and exist whatever this computer knows of them.
type Remote struct {
	// ProjectSetting is the path of the setting that Project reads.
	ProjectSetting string
	Project        func(config.Spec) string
	// SetProject also resets the settings that followed from the earlier project.
	SetProject func(spec *config.Spec, project string)
	// DefaultProject may look for credentials.
	DefaultProject func(ctx context.Context, useGcloud bool) (string, error)
	// DiagnoseAccess explains an error of DefaultProject or Open. It may be nil.
	DiagnoseAccess func(error) []Finding
	// Relocate gives the settings of a cluster that is to be made again the place within a project that a caller names.
	Relocate func(spec *config.Spec, asked config.Spec)
	// Recall lays over a cluster's stored settings what a caller may ask anew in any command.
	Recall func(stored *config.Spec, asked config.Spec)
}

// Access says which cluster a provider is opened for.
type Access struct {
	// Spec may hold no more than the cluster's identity.
	Spec config.Spec
	// Dir is the provider's part of the cluster's folder. It need not exist.
	Dir       string
	UseGcloud bool
}

// Resource is one thing that a cluster owns, or would.
type Resource struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail"`
}

// Charge is some things of one type that are billed.
type Charge struct {
	Kind, Type string
	Count      int
}
