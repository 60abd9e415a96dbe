apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: threadwire
resources:
  - redis.yaml
  - gateway.yaml
  - worker.yaml
  - network.yaml
  # Needs KEDA. Without it, leave this out and give worker.yaml `replicas`.
  - autoscaling.yaml
images:
  # Add `newName` and `newTag` for the image that you built from deploy/Dockerfile.
  - name: threadwire
