package node

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

const (
	// nodeLabel is what the RuntimeClass selects nodes by.
	nodeLabel = "aisb.runtime"
	// policyName is the ConfigMap's, and policyKey that of the file in it.
	policyName, policyKey = "aisb-policy", "config.toml"

	callTimeout = 20 * time.Second
)

// cluster is all that the agent asks of the API server. Of pods it is sent only the metadata.
type cluster struct {
	node, namespace string
	objects         dynamic.Interface
	metadata        metadata.Interface
}

// object names what an Event is about.
type object struct{ Kind, Namespace, Name, UID string }

// pod is a pod of this node, with its annotations of policy.
type pod struct {
	object
	annotations map[string]string
}

func connect(c Config) (api *cluster, err error) {
	api = &cluster{node: c.Node, namespace: c.Namespace}
	if api.objects, err = dynamic.NewForConfig(c.API); err != nil {
		return nil, err
	}
	api.metadata, err = metadata.NewForConfig(c.API)
	return api, err
}

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

// source is a client that can list things as an L, and watch them.
type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow keeps a store of the objects that have a value in a field, and returns that once it is filled.
func follow[L runtime.Object](
	ctx context.Context, from source[L], field, value string, o cache.InformerOptions,
) (cache.Store, error) {
	selector := fields.OneTermEqualSelector(field, value).String()
	o.ListerWatcher = &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector
			return from.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return from.Watch(ctx, options)
		},
	}
	store, informer := cache.NewInformerWithOptions(o)
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return store, ctx.Err()
}

func onChange(changed func(any)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, now any) { changed(now) },
	}
}

// followPods calls changed for every change to a pod of this node, and returns a function that lists them by uid.
func (c *cluster) followPods(ctx context.Context, changed func(uid string)) (func() map[string]pod, error) {
	store, err := follow(ctx, c.metadata.Resource(core("pods")), "spec.nodeName", c.node, cache.InformerOptions{
		ObjectType: &metav1.PartialObjectMetadata{}, Transform: trimPod,
		Handler: onChange(func(item any) {
			var uid string // of a pod that was deleted unseen, none is needed
			if p, ok := item.(*metav1.PartialObjectMetadata); ok {
				uid = string(p.UID)
			}
			changed(uid)
		}),
	})
	return func() map[string]pod {
		pods := map[string]pod{}
		for _, item := range store.List() {
			p := item.(*metav1.PartialObjectMetadata)
			pods[string(p.UID)] = pod{object{"Pod", p.Namespace, p.Name, string(p.UID)}, p.Annotations}
		}
		return pods
	}, err
}

// trimPod keeps the annotations that containerd would pass on, and no more of a pod than its name.
func trimPod(item any) (any, error) {
	p, ok := item.(*metav1.PartialObjectMetadata)
	if !ok {
		return item, nil
	}
	annotations := map[string]string{}
	for name, text := range p.Annotations {
		if passed, _ := path.Match("aisb.*", name); passed { // the pattern is valid
			annotations[name] = text
		}
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID, ResourceVersion: p.ResourceVersion, Annotations: annotations,
	}}, nil
}

// policy is the ConfigMap, which need not exist.
type policy struct {
	object
	text    string
	hasText bool
}

func (c *cluster) followPolicy(ctx context.Context, changed func()) (func() policy, error) {
	configMaps := c.objects.Resource(core("configmaps")).Namespace(c.namespace)
	store, err := follow(ctx, configMaps, "metadata.name", policyName, cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{}, Handler: onChange(func(any) { changed() }),
	})
	return func() policy {
		p := policy{object: object{Kind: "ConfigMap", Namespace: c.namespace, Name: policyName}}
		for _, item := range store.List() {
			configMap := item.(*unstructured.Unstructured)
			p.UID = string(configMap.GetUID())
			p.text, p.hasText, _ = unstructured.NestedString(configMap.Object, "data", policyKey) // data holds only text
		}
		return p
	}, err
}

// label marks the node as one that has the runtime, or takes the mark away.
func (c *cluster) label(ctx context.Context, has bool) error {
	var value *string // null removes it
	if has {
		value = new("true")
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": map[string]*string{nodeLabel: value}}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = c.metadata.Resource(core("nodes")).Patch(ctx, c.node, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("label the node: %w", err)
	}
	return nil
}

func (c *cluster) createEvent(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now, about := time.Now().UTC().Format(time.RFC3339), e.about
	kind := "Warning"
	if e.normal {
		kind = "Normal"
	}
	_, err := c.objects.Resource(core("events")).Namespace(about.Namespace).Create(ctx, &unstructured.Unstructured{
		Object: map[string]any{
			"apiVersion": "v1", "kind": "Event",
			"metadata": map[string]any{"generateName": about.Name + "-"},
			"involvedObject": map[string]any{
				"apiVersion": "v1", "kind": about.Kind, "namespace": about.Namespace, "name": about.Name, "uid": about.UID,
			},
			"type": kind, "reason": e.reason, "message": e.message,
			"source":         map[string]any{"component": "aisb-node", "host": c.node},
			"firstTimestamp": now, "lastTimestamp": now, "count": int64(1),
		},
	}, metav1.CreateOptions{})
	return err
}
