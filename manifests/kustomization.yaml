# Name your image here, or in an overlay:
#   kustomize edit set image localhost/k8s-grace=registry.example.com/k8s-grace:0.3.0
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
