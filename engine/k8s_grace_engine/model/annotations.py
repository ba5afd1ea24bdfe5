"""The names of the annotations that are read on a Pod, other than those that hold a setting."""

from ..base.settings import PREFIX

AGENT = PREFIX + "agent"  # for one container: k8s-grace/agent.NAME
IGNORE = PREFIX + "ignore"  # for one container: k8s-grace/ignore.NAME
INJECT = PREFIX + "inject"
SELF_DRAINING = PREFIX + "self-draining"
STATUS = PREFIX + "status"
STREAMS = PREFIX + "streams"
WARM_UP = PREFIX + "warm-up"
WARM_UP_LIMIT = PREFIX + "warm-up-limit"
WEBSOCKET_NOTICE = PREFIX + "websocket-notice"
MIRROR = "kubernetes.io/config.mirror"
