# A Service may stand in a file that has not changed, or that pre-commit gives to another run:
# hence --with-repository. The runs are serial so that none reads what another is fixing.
# Without verbose, pre-commit hides the output of a hook that passes, and so what was not checked.
- id: k8s-grace-lint
  name: k8s-grace-lint
  description: Find the Kubernetes workloads that drop requests in a rolling update
  entry: k8s-grace-lint --as-found --with-repository
  language: python
  files: (\.(ya?ml|json|tpl|gotmpl)|(^|/)Kustomization)$
  require_serial: true
  verbose: true
- id: k8s-grace-fix
  name: k8s-grace-fix
  description: Add the preStop hooks and grace periods that Kubernetes workloads lack
  entry: k8s-grace-lint --as-found --with-repository --fix
  language: python
  files: (\.(ya?ml|json|tpl|gotmpl)|(^|/)Kustomization)$
  require_serial: true
  verbose: true
