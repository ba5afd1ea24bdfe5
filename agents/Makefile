# Builds the tree that the agents' image has at /agents. The Dockerfile and the tests both call this.
OUT ?= ../build/agents
ARCH ?= $(shell go env GOARCH)
COMPILER.amd64 := x86_64-linux-gnu-gcc
COMPILER.arm64 := aarch64-linux-gnu-gcc

# The loader may refer to nothing that loader/libc.h does not list, so the compiler must add nothing.
LOADER_FLAGS := -std=gnu11 -Os -Wall -Wextra -Wconversion -Wwrite-strings -Werror -fPIC -fvisibility=hidden \
	-fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE -shared -nostdlib -s \
	-Wl,--hash-style=both,-z,now,-z,noexecstack,-z,noseparate-code

.PHONY: all hook loader java node python
all: hook loader java node python

hook:
	cd hook && CGO_ENABLED=0 GOARCH=$(ARCH) go build -buildvcs=false -trimpath -ldflags='-s -w' -o $(abspath $(OUT))/ . ./warm-up

loader:
	mkdir -p $(OUT)
	$(COMPILER.$(ARCH)) $(LOADER_FLAGS) -o $(OUT)/loader.so loader/*.c

java:
	cd java && mvn --batch-mode --quiet package
	install -D --mode=644 java/target/agent.jar $(OUT)/java/agent.jar

node:
	rm -rf $(OUT)/node
	install -D --mode=644 --target-directory=$(OUT)/node node/*.cjs

python:
	rm -rf $(OUT)/python
	mkdir -p $(OUT)
	find python -name '*.py' -exec cp --parents --target-directory=$(OUT) {} +
