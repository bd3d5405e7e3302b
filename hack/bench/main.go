//go:build linux

// Command bench times kube-up against its first release and kubeadm, in turns, with the same Kubernetes on the same kind of machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kube-up/kube-up/internal/base/files"
)

// The numbers of workers that are measured.
const (
	single = 1
	small  = 2
	medium = 10
	large  = 20
	huge   = 50
)

type options struct {
	today, released, workload, picture       string
	runs                                     map[int]*int
	idleRuns, answerRuns, loadRuns, diskRuns int
}

// round is one run of each program at one size.
type round struct {
	workers, run int
	idle         bool
}

type bench struct {
	options
	// builds starts with today's.
	builds  []*kubeUp
	peer    *peer
	images  images
	results results
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == "peer" {
		if err := runPeer(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	o := options{runs: map[int]*int{
		small:  flag.Int("runs", 5, "runs of each program with 2 workers"),
		medium: flag.Int("medium-runs", 5, "runs of each program with 10 workers"),
		large:  flag.Int("large-runs", 3, "runs of today's kube-up with 20 workers"),
		huge:   flag.Int("huge-runs", 1, "runs of today's kube-up with 50 workers"),
	}}
	flag.StringVar(&o.today, "kube-up", "bin/kube-up", "the `binary` to time")
	flag.StringVar(&o.released, "released", "", "the first release's `binary`, to time beside it")
	flag.StringVar(&o.workload, "workload", "bin/workload", "test/workload's `binary`")
	flag.IntVar(&o.idleRuns, "idle-runs", 1, "how many of the runs with 2 workers go on to idle for two minutes")
	flag.IntVar(&o.answerRuns, "answer-runs", 5, "runs from up until an application answers")
	flag.IntVar(&o.loadRuns, "load-runs", 1, "loads of a 500 MiB image, with 1 and 10 workers")
	flag.IntVar(&o.diskRuns, "disk-runs", 5, "pods that get a disk and move with it")
	flag.StringVar(&o.picture, "picture", "", "write the timeline of the median small run to this SVG `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measure(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, o options) (err error) {
	dir, err := os.MkdirTemp("/var/tmp", "kube-up-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.RemoveTree(dir)) }()
	b := &bench{options: o, images: images(dir), results: results{}}
	for _, build := range []kubeUp{{who: today, binary: o.today}, {who: released, binary: o.released}} {
		if build.binary == "" {
			continue
		}
		if build.binary, err = filepath.Abs(build.binary); err != nil {
			return err
		}
		build.dir = filepath.Join(dir, build.who)
		if err := errors.Join(os.Mkdir(build.dir, 0o755), build.run(ctx, "fetch")); err != nil {
			return err
		}
		b.builds = append(b.builds, &build)
	}
	if b.peer, err = newPeer(ctx, filepath.Join(dir, "peer"), b.builds[0].binary); err != nil {
		return fmt.Errorf("preparing kubeadm: %w", err)
	}
	if err := b.images.write(o.workload, o.loadRuns > 0); err != nil {
		return err
	}
	if err = b.measureBoots(ctx); err == nil {
		err = b.measureUse(ctx)
	}
	if err == nil && o.picture != "" && *o.runs[small] > 0 {
		err = drawTimeline(b.builds[0].tracePath(small, b.results.medianRun(figure{today, upSeconds, small})), o.picture)
	}
	return errors.Join(err, b.results.print(os.Stdout))
}

func (b *bench) recorder(who string, workers int) func(string, float64) {
	return func(what string, value float64) {
		if !strings.Contains(what, ": ") {
			log.Printf("  %s, 1 + %d, %s: %.2f", who, workers, what, value)
		}
		b.results.add(figure{who, what, workers}, value)
	}
}

func (b *bench) measureBoots(ctx context.Context) error {
	for _, workers := range []int{small, medium, large, huge} {
		for run := range *b.runs[workers] {
			log.Printf("1 + %d nodes, run %d of %d", workers, run+1, *b.runs[workers])
			r, builds := round{workers, run, workers == small && run < b.idleRuns}, b.builds
			if workers > medium {
				builds = builds[:1]
			} else if err := b.peer.measure(ctx, r, b.recorder(kubeadm, workers)); err != nil {
				return fmt.Errorf("kubeadm: %w", err)
			}
			for _, build := range builds {
				if err := build.measure(ctx, r, b.recorder(build.who, workers)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (b *bench) measureUse(ctx context.Context) error {
	for range b.answerRuns {
		for _, build := range b.builds {
			if err := build.measureAnswer(ctx, b.images, b.recorder(build.who, small)); err != nil {
				return err
			}
		}
	}
	for range b.loadRuns {
		for _, workers := range []int{single, medium} {
			if err := b.builds[0].measureLoads(ctx, b.images, workers, b.recorder(today, workers)); err != nil {
				return err
			}
		}
	}
	if b.diskRuns == 0 {
		return nil
	}
	return b.builds[0].measureDisks(ctx, b.diskRuns, b.recorder(today, small))
}
