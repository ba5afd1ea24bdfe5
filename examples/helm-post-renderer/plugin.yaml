# Helm 4 takes its post-renderers from plugins: helm plugin install examples/helm-post-renderer
apiVersion: v1
type: postrenderer/v1
name: k8s-grace
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: k8s-grace-lint
      args: [--fix, --fail-on, never, "-"]
