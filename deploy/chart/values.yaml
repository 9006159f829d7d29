vertices: 3
shape: ring # star, line, grid, complete or random
# Raise it to take vertices out. Their rows are then no longer searched.
revision: 0
coordinators: 2

image:
  repository: localhost/hashmesh
  tag: dev
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Of each vertex. Kubernetes refuses a change to these after the install.
storage:
  size: 2Gi
  className: null # the cluster's default

# Of each vertex, for matrix products. With null, its CPU limit, or else all cores of its node.
threads: 1

resources:
  vertex:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}
  coordinator:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

tls:
  enabled: true
  secretName: "" # RELEASE-tls, as `hashmesh deploy secret` prints it

service:
  type: ClusterIP
  port: 50050

networkPolicy:
  enabled: true
  # Who may call the coordinators, and who may scrape port 9090, each as the `from` of an ingress rule.
  # An empty list admits nobody.
  clients: [{podSelector: {}}]
  scrapers: []

clusterDomain: cluster.local
nodeSelector: {}
tolerations: []
