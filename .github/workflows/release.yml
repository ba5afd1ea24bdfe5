# A tag vX.Y.Z publishes the wheels, both images, the chart and the Java agent's jar. See docs/development.md.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yml

  packages:
    runs-on: ubuntu-latest
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: azure/setup-helm@v4
      - run: make dist
      - name: The tag names this version, and the images have a place to go
        id: version
        env:
          IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}
        run: |
          : "${IMAGE_PREFIX:?set this repository variable, as registry.example.com/team}"
          version=$(.venv/bin/k8s-grace --version | cut -d ' ' -f 2)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::the tag must be v$version, as in pyproject.toml"
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  images:
    needs: [test, packages]
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {name: k8s-grace, context: .}
          - {name: k8s-grace-agents, context: agents}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in to the registry
        env:
          IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: docker login "${IMAGE_PREFIX%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - uses: docker/build-push-action@v6
        with:
          context: ${{ matrix.context }}
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ vars.IMAGE_PREFIX }}/${{ matrix.name }}:${{ needs.packages.outputs.version }}

  publish:
    needs: images
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "See CHANGELOG.md for what has changed."
