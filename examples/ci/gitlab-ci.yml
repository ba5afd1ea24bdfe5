# For .gitlab-ci.yml. Set the CI variable K8S_GRACE_REPOSITORY to the URL of your copy of k8s-grace.
# Charts and kustomizations need helm and kustomize in the image.
k8s-grace:
  image: python:3.12
  before_script:
    - pip install "git+$K8S_GRACE_REPOSITORY#subdirectory=lint"
  script:
    - k8s-grace-lint --format gitlab --fail-on never > gl-code-quality.json || true
    - k8s-grace-lint
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality.json
