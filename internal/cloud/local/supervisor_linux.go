package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/disks"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/cloud/local/metadata"
	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
)

// supervisor is the cloud of one cluster. All that it knows is in the folder or in the kernel, so it may die at any time.
type supervisor struct {
	dir      folder
	settings settings
	group    machine.Group
	network  *vpc.Network
	metadata *metadata.Server
	health   *monitor
	disks    *disks.Store

	// requests makes the Provider's requests take turns. It guards freezes and held, and is taken before mutex.
	requests sync.Mutex
	freezes  int
	// held counts, by machine, the clones for whose sake it is frozen.
	held map[string]int

	// mutex guards the rest. The inventory is replaced, never changed.
	mutex     sync.Mutex
	inventory *inventory
	state     *cloudState
	// saved is the state as it is on disk.
	saved      string
	running    map[string]*runningMachine
	forwarders map[string]*forwarder
}

// SupervisorMain is `kube-up internal supervisor DIR`. The Provider starts it, with a socket as its standard input.
func SupervisorMain(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("the supervisor needs a cluster's folder")
	}
	control, err := net.FileListener(os.Stdin)
	if err != nil {
		return fmt.Errorf("only kube-up itself starts the supervisor: %w", err)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s, err := newSupervisor(ctx, folder(args[0]))
	if err != nil {
		return err
	}
	// The machines that run already must be known before any of them is served.
	if answer := s.handle(ctx, request{}); answer.Error != "" {
		log.Print(answer.Error)
	}
	if err := s.serveGateway(ctx, fail); err != nil {
		return err
	}
	go acceptAll(control, func(conn net.Conn) { s.serveControl(ctx, conn) })
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func newSupervisor(ctx context.Context, dir folder) (*supervisor, error) {
	v, err := dir.readInventory()
	if err != nil {
		return nil, err
	}
	s := &supervisor{dir: dir, settings: v.Settings, inventory: v, running: map[string]*runningMachine{}, forwarders: map[string]*forwarder{}}
	s.held, s.disks = map[string]int{}, s.newDiskStore()
	if s.group, err = machine.EnterGroup(string(dir)); err != nil {
		return nil, fmt.Errorf("making the cluster's cgroups: %w", err)
	}
	if s.state, err = dir.readState(); errors.Is(err, files.ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		log.Printf("starting without routes and balancers, which the controllers will ask for again: %v", err)
	}
	s.saved = s.state.text()
	signer, err := metadata.NewSigner(v.IdentityKey)
	if err != nil {
		return nil, err
	}
	s.metadata = metadata.New(metadata.Project{ID: v.Settings.ClusterID, Number: 1}, signer)
	if err := s.holdNetwork(); err != nil {
		return nil, err
	}
	s.health = newMonitor(ctx, s.network.Dial, s.settings, s.reroute)
	return s, nil
}

// holdNetwork takes the network over from the running machines, or makes a new one.
func (s *supervisor) holdNetwork() error {
	namespace, err := s.dir.openNetwork(s.inventory)
	if err != nil {
		if namespace, err = vpc.NewNamespace(); err != nil {
			return err
		}
	}
	if s.network, err = vpc.Open(namespace, s.settings.Ranges.gateway()); err != nil {
		return err
	}
	if nodes := s.settings.Ranges.Nodes6; nodes.IsValid() {
		if err := s.network.EnableIPv6(nodes); err != nil {
			return err
		}
	}
	holder, err := machine.NewHolder(os.Getpid(), int(namespace.Fd()), namespace.File)
	if err != nil {
		return err
	}
	return files.WriteVolatileJSON(s.dir.supervisorFile(), holder)
}

// serveGateway opens the gateway's ports. A service that ends takes the supervisor with it.
func (s *supervisor) serveGateway(ctx context.Context, fail func(error)) error {
	handlers, err := s.registryHandlers()
	if err != nil {
		return err
	}
	handlers[metadataPort], handlers[cloudAPIPort] = s.dir.withLending(s.current, s.metadata), s.cloudAPI()
	for port, handler := range handlers {
		listener, err := s.network.Listen(s.settings.Ranges.onGateway(port))
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: 10 * time.Minute}
		go func() { fail(server.Serve(listener)) }()
	}
	return s.serveWayOut(ctx, fail)
}

func (s *supervisor) serveControl(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var question request
	if json.NewDecoder(conn).Decode(&question) != nil {
		return
	}
	_ = json.NewEncoder(conn).Encode(s.handle(ctx, question))
	if !question.Freeze {
		return
	}
	// The connection also ends when the driver is killed.
	_, _ = io.Copy(io.Discard, conn)
	s.requests.Lock()
	defer s.requests.Unlock()
	s.freezes--
	if err := s.applyFreezes(ctx); err != nil {
		log.Print(err)
	}
}

func (s *supervisor) handle(ctx context.Context, question request) response {
	s.requests.Lock()
	defer s.requests.Unlock()
	if question.Freeze {
		s.freezes++
	}
	answer := response{Fingerprint: s.settings.fingerprint()}
	err := s.sync(ctx, question.Boot)
	if question.Disk != "" {
		err = errors.Join(err, s.disks.Fault(question.Disk, question.DiskFault))
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.openPorts(); err != nil {
		answer.PortProblem = err.Error()
	}
	if err = errors.Join(err, s.save(), s.route()); err != nil {
		answer.Error = err.Error()
	}
	answer.APIPort = s.state.APIPort
	return answer
}

func (c *cloudState) text() string {
	text, _ := json.Marshal(c)
	return string(text)
}

// save stores the state if it has changed. The caller holds the mutex.
func (s *supervisor) save() error {
	text := s.state.text()
	if text == s.saved {
		return nil
	}
	if err := files.WriteJSON(s.dir.stateFile(), s.state); err != nil {
		return err
	}
	s.saved = text
	return nil
}
