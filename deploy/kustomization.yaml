# kubectl apply -k deploy, once the secrets of docs/cluster.md exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: errand
resources:
  - kubernetes/nats.yaml
  - kubernetes/coordinator.yaml
  - kubernetes/worker.yaml
  - kubernetes/toolhost.yaml
  # For campaigns. Name your repositories in it first.
  # - kubernetes/repositories.yaml
images:
  - name: errand
    newName: registry.example.com/errand # where you pushed the image of Dockerfile
    newTag: latest
