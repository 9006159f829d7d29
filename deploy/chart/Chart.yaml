apiVersion: v2
name: hashmesh
description: Similarity search over a mesh of vertices that each hold one shard
type: application
version: 0.1.0
appVersion: 0.1.0
# For the pod index label and the preStop sleep.
kubeVersion: ">=1.30.0-0"
