package driver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"sync"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/logs"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// LogOptions widen or narrow a log collection.
type LogOptions struct {
	// Files are further paths on each machine; relative ones are below /var/log.
	Files []string
	// Services are systemd units whose journals to collect, and Journal collects the whole journal.
	Services []string
	Journal  bool
	// MastersOnly leaves the workers out. MaxWorkers, if not 0, picks that many at random.
	MastersOnly bool
	MaxWorkers  int
}

// Logs writes every machine's logs to dir/MACHINE/NAME.log, less keys and tokens. It needs no API server, and warns
// of machines that it cannot reach.
func (c *Cluster) Logs(ctx context.Context, dir string, options LogOptions) error {
	received, feed := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := agentapi.ReadFiles(received, func(name string, content io.Reader) error { return writeLog(dir, name, content) })
		if err == nil {
			_, err = io.Copy(io.Discard, received)
		}
		_ = received.CloseWithError(err)
		written <- err
	}()
	_, err := logsOperation.on(ctx, c, options, stream.IO{Stdout: feed})
	_ = feed.CloseWithError(err)
	if writeErr := <-written; err == nil {
		return writeErr
	}
	return err
}

// writeLog goes through os.Root, since machines choose the names.
func writeLog(dir, name string, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	// An earlier file of this name may be a hard link to one elsewhere.
	_ = root.Remove(name)
	file, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

var logsOperation = define("logs", reads, (*session).collectLogs)

func (s *session) collectLogs(ctx context.Context, options LogOptions, streams stream.IO) (none, error) {
	out := agentapi.NewFileWriter(streams.Stdout)
	var writing sync.Mutex
	err := s.run(ctx, step{"", s.refreshMachines}, step{"Collect the logs", func(ctx context.Context) error {
		return inParallel(append(s.masters(), pickWorkers(s.workers(), options)...), func(machine cloud.Machine) error {
			// Machines are read at once, and passed on one at a time.
			collected, err := s.spool(func(file io.Writer) error { return s.machineLogs(ctx, machine, options, file) })
			if err != nil {
				return err
			}
			defer collected.Close()
			writing.Lock()
			defer writing.Unlock()
			return agentapi.ReadFiles(collected.reader(), func(name string, content io.Reader) error {
				return out.Add(path.Join(machine.Name, path.Clean("/"+name)), content)
			})
		})
	}})
	return none{}, errors.Join(err, out.Close())
}

func pickWorkers(workers []cloud.Machine, options LogOptions) []cloud.Machine {
	if options.MastersOnly {
		return nil
	}
	if options.MaxWorkers > 0 && options.MaxWorkers < len(workers) {
		rand.Shuffle(len(workers), func(i, j int) { workers[i], workers[j] = workers[j], workers[i] })
		return workers[:options.MaxWorkers]
	}
	return workers
}

func (s *session) machineLogs(ctx context.Context, machine cloud.Machine, options LogOptions, to io.Writer) error {
	files := agentapi.NewFileWriter(to)
	if console, err := s.provider.Console(ctx, machine); err != nil {
		progress.Warnf(ctx, "%s: no serial output: %v", machine.Name, err)
	} else if err := logs.Send("serial-1.log", bytes.NewReader(console), files.Add); err != nil {
		return err
	}
	err := s.agentLogs(ctx, machine, options, files.Add)
	if reader, ok := s.provider.(cloud.LogReader); ok && err != nil {
		err = reader.ReadLogs(machine.Name, func(dir fs.FS) error { return logs.Collect(dir, files.Add) })
	}
	if err != nil {
		progress.Warnf(ctx, "%s: not all logs were collected: %v", machine.Name, err)
	}
	return files.Close()
}

func (s *session) agentLogs(ctx context.Context, machine cloud.Machine, options LogOptions, each func(string, io.Reader) error) error {
	if !isRunning(machine) {
		return errors.New("it is " + string(machine.State))
	}
	agent, err := s.agent(ctx, machine)
	if err != nil {
		return err
	}
	return agent.Logs(ctx, agentapi.Logs{Files: options.Files, Services: options.Services, Journal: options.Journal}, each)
}
