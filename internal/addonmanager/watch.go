package addonmanager

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// watcher follows the labelled objects of one resource. It is the store of a cache.Reflector.
type watcher struct {
	stop context.CancelFunc
	wake func()

	mutex  sync.Mutex
	states map[types.NamespacedName]*state
	// absent stands for all that the last list did not hold. It is nil until there has been one.
	absent *state
}

// watcherFor starts a resource's watcher unless it is running.
func (r *reconciler) watcherFor(ctx context.Context, res resource) *watcher {
	if w, running := r.watchers[res]; running {
		return w
	}
	ctx, stop := context.WithCancel(ctx)
	w := &watcher{stop: stop, wake: r.wake, states: map[types.NamespacedName]*state{}}
	objects := r.client.dynamic.Resource(res.GroupVersionResource)
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = OriginLabel
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = OriginLabel
			return objects.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, w, cache.ReflectorOptions{Name: FieldManager, TypeDescription: res.Resource})
	r.tasks.Go(func() { reflector.RunWithContext(ctx) })
	r.watchers[res] = w
	return w
}

// latest returns a different pointer after every event that concerns the object.
func (w *watcher) latest(name types.NamespacedName) *state {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if known, ok := w.states[name]; ok {
		return known
	}
	return w.absent
}

func nameOf(live *unstructured.Unstructured) types.NamespacedName {
	return types.NamespacedName{Namespace: live.GetNamespace(), Name: live.GetName()}
}

func (w *watcher) set(live *unstructured.Unstructured, latest *state) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.states[nameOf(live)] = latest
	w.wake()
	return nil
}

func (w *watcher) Add(object any) error { return w.Update(object) }

func (w *watcher) Update(object any) error {
	live := object.(*unstructured.Unstructured)
	return w.set(live, observe(live))
}

func (w *watcher) Delete(object any) error {
	return w.set(object.(*unstructured.Unstructured), &state{gone: true})
}

func (w *watcher) Replace(objects []any, _ string) error {
	states := make(map[types.NamespacedName]*state, len(objects))
	for _, object := range objects {
		live := object.(*unstructured.Unstructured)
		states[nameOf(live)] = observe(live)
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.states, w.absent = states, &state{gone: true}
	w.wake()
	return nil
}

func (w *watcher) Resync() error { return nil }
