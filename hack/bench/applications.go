//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
)

// The images, which are archives as docker save writes them.
const (
	smallImage   = "small"
	largeImage   = "large"
	changedImage = "changed"
)

// images is the folder of the archives.
type images string

func (i images) path(name string) string { return filepath.Join(string(i), name+".tar") }

func reference(image string) string { return "example.test/bench:" + image }

// write makes the images of test/workload. The large ones have 500 MiB more, in 5 layers of 1,000 files.
func (i images) write(workload string, withLarge bool) error {
	program, err := os.ReadFile(workload)
	if err != nil {
		return err
	}
	layers := []imagetest.Files{{"probe": program}}
	save := func(name string, layers ...imagetest.Files) error {
		return os.WriteFile(i.path(name), imagetest.DockerLegacy(imagetest.Image{Layers: layers}, reference(name)).Tar(), 0o644)
	}
	if err := save(smallImage, layers...); err != nil || !withLarge {
		return err
	}
	for layer := range 5 {
		files := imagetest.Files{}
		for file := range 1000 {
			content := make([]byte, 100*mebibyte/1000)
			_, _ = rand.Read(content)
			files[fmt.Sprintf("data/%d/%d/%d", layer, file/50, file)] = content
		}
		layers = append(layers, files)
	}
	return errors.Join(save(largeImage, append(layers, imagetest.Files{"version": {1}})...), save(changedImage, append(layers, imagetest.Files{"version": {2}})...))
}

func await(ctx context.Context, done func(context.Context) bool) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Minute, true, func(ctx context.Context) (bool, error) { return done(ctx), nil })
}

func podOf(name, image string, args ...string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: reference(image), Args: args}}},
	}
}

// measureAnswer times what a user waits for: up, load, and a pod that gets an answer from another by its Service's name.
func (k *kubeUp) measureAnswer(ctx context.Context, from images, record func(string, float64)) error {
	seconds, err := stopwatch(func() error {
		if err := k.run(ctx, "up", fmt.Sprint("--nodes=", small)); err != nil {
			return err
		}
		client, err := k.client()
		if err = errors.Join(err, k.run(ctx, "load", from.path(smallImage))); err != nil {
			return err
		}
		server, caller := podOf("web", smallImage), podOf("caller", smallImage, "http://web")
		caller.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
		pods := client.CoreV1().Pods(metav1.NamespaceDefault)
		_, err = client.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{ObjectMeta: server.ObjectMeta, Spec: corev1.ServiceSpec{
			Selector: server.Labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt(8080)}},
		}}, metav1.CreateOptions{})
		for _, pod := range []corev1.PodTemplateSpec{server, caller} {
			if err == nil {
				_, err = pods.Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, metav1.CreateOptions{})
			}
		}
		if err != nil {
			return err
		}
		return await(ctx, func(ctx context.Context) bool {
			pod, err := pods.Get(ctx, caller.Name, metav1.GetOptions{})
			return err == nil && pod.Status.Phase == corev1.PodSucceeded
		})
	})
	if err == nil {
		record(answerSeconds, seconds)
	}
	return errors.Join(err, k.clean(ctx))
}

// measureLoads loads the large image, then its changed twin, and with one worker also the first into a second cluster.
func (k *kubeUp) measureLoads(ctx context.Context, from images, workers int, record func(string, float64)) (err error) {
	defer func() { err = errors.Join(err, k.clean(ctx)) }()
	timed := func(what, cluster, image string) error {
		time.Sleep(settleTime)
		var loading time.Duration
		seconds, err := stopwatch(func() error {
			began := time.Now()
			if err := k.run(ctx, "load", "--name="+cluster, from.path(image)); err != nil {
				return err
			}
			loading = time.Since(began)
			return k.runEverywhere(ctx, image, workers)
		})
		if err == nil {
			record(what, seconds)
			record(shareOf(what, "the command"), loading.Seconds())
		}
		return err
	}
	if err := k.run(ctx, "up", "--nodes="+strconv.Itoa(workers)); err != nil {
		return err
	}
	before, err := diskUse(k.home())
	if err = errors.Join(err, timed(loadSeconds, "kubernetes", largeImage)); err != nil {
		return err
	}
	after, err := diskUse(k.home())
	record(loadDisk, after-before)
	if err = errors.Join(err, timed(changedSeconds, "kubernetes", changedImage)); err != nil || workers != single {
		return err
	}
	if err := k.run(ctx, "up", "--name=second", "--nodes="+strconv.Itoa(workers)); err != nil {
		return err
	}
	return timed(againSeconds, "second", largeImage)
}

func (k *kubeUp) runEverywhere(ctx context.Context, image string, workers int) error {
	client, err := k.client()
	if err != nil {
		return err
	}
	pod, sets := podOf(image, image), client.AppsV1().DaemonSets(metav1.NamespaceDefault)
	set := &appsv1.DaemonSet{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod}}
	if _, err := sets.Create(ctx, set, metav1.CreateOptions{}); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) bool {
		set, err := sets.Get(ctx, image, metav1.GetOptions{})
		return err == nil && int(set.Status.NumberReady) >= workers
	})
}
