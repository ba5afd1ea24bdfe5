#!/bin/sh
# Starts or stops one instance of an unmodified Spring Boot app, behind a proxy that polls
# /ops/v1/check. To release with no request lost:
#
#     export K8S_GRACE_TOKEN=...
#     for port in 8001 8002; do ./server.sh stop $port && ./server.sh start $port || break; done
#
# Run it in the app's directory, where it keeps PORT.pid and PORT.log. Words after the port go to the app.
set -eu

: "${APP_JAR:=app.jar}"
: "${AGENT_JAR:=k8s-grace-agent.jar}"
: "${JAVA_OPTS:=}"
: "${FALL:=10}"      # Seconds for the proxy, and any registry's callers, to drop an instance.
: "${RISE:=3}"       # Seconds for the proxy to take an instance back.
: "${PATIENCE:=300}" # Seconds for the app to start.

fail() {
    echo "server.sh: $1" >&2
    exit "${2:-1}"
}

# An instance that this directory has no PID for would pass for stopped, and then for the new release.
need_free_port() {
    if curl --silent --noproxy '*' --max-time 5 --output /dev/null "$url/ops/v1/check"; then
        fail "$url answers, but $port.pid does not name its process. Stop that one first"
    fi
}

start() {
    if [ -e "$port.pid" ] && kill -0 "$(cat "$port.pid")" 2>/dev/null; then
        fail "process $(cat "$port.pid") is running. If it is not this app, remove $port.pid"
    fi
    need_free_port
    # shellcheck disable=SC2086 # JAVA_OPTS holds several words.
    K8S_GRACE_WAIT_FOR_ON=true nohup java "-javaagent:$AGENT_JAR" $JAVA_OPTS -jar "$APP_JAR" \
        "--server.port=$port" "$@" >>"$port.log" 2>&1 </dev/null &
    pid=$!
    echo "$pid" >"$port.pid"
    deadline=$(($(date +%s) + PATIENCE))
    until said=$(k8s-grace-ops up "$url" --tries 5 --interval 1 2>&1); do
        kill -0 "$pid" 2>/dev/null || fail "the app has exited: see $port.log"
        [ "$(date +%s)" -lt "$deadline" ] || fail "the app is not up after $PATIENCE s: $said"
        sleep 1
    done
    sleep "$RISE"
    echo "server.sh: $url is in service"
}

stop() {
    if [ -e "$port.pid" ]; then
        k8s-grace-ops down "$url" --wait "$FALL" --pid "$(cat "$port.pid")"
        rm "$port.pid"
    fi
    need_free_port
    echo "server.sh: $url is stopped"
}

usage="usage: server.sh start|stop PORT [ARGUMENT...]"
[ $# -ge 2 ] || fail "$usage" 2
action=$1 port=$2 url=http://127.0.0.1:$2
shift 2
case $port in '' | *[!0-9]*) fail "$usage" 2 ;; esac
[ -n "${K8S_GRACE_TOKEN:-}" ] || fail "export K8S_GRACE_TOKEN, the secret for on and down" 2
for program in k8s-grace-ops curl; do
    command -v $program >/dev/null || fail "$program is not on the PATH" 2
done
case $action in
start) start "$@" ;;
stop) stop ;;
*) fail "$usage" 2 ;;
esac
