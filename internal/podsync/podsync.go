// Package podsync is what the node agent and the runtime say to each other: the agent
// writes a JSON list of [Pod] to "aisb-runtime pods sync", and reads a list of [Status].
// The agent installs the runtime that it speaks to, so the two are of one release.
package podsync

// Pod is a pod as the API server has it now.
type Pod struct {
	UID         string            `json:"uid"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Shipped, if set, is the size of a log that has been read to its end, and may be emptied.
	Shipped int64 `json:"shipped,omitempty"`
}

// Status is what the runtime knows of a pod. A pod of another runtime's has none.
type Status struct {
	UID string `json:"uid"`
	// Running says that it has a network namespace, and Cut that this has lost its network.
	Running bool `json:"running,omitempty"`
	Cut     bool `json:"cut,omitempty"`
	// Problem says how the pod differs from its policy, if it does.
	Problem string `json:"problem,omitempty"`
	// Log is the path of its gate's log.
	Log string `json:"log,omitempty"`
	// TimedOut has the ids of the containers that the policy's timeout ended.
	TimedOut []string `json:"timedOut,omitempty"`
	// Warnings are those of its running containers' starts.
	Warnings []string `json:"warnings,omitempty"`
}
