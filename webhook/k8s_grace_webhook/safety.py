"""Whether a Pod is safe once it has had all that the webhook can give it."""

from k8s_grace_engine.planning.assessment import Assessment, as_injected, assess
from k8s_grace_engine.planning.budget import is_self_draining
from k8s_grace_engine.safety import Safety, safety_as_it_is


def safety_of(before: Assessment) -> Safety:
    pod, settings = before.pod, before.settings
    own_wait = any(app.hook or app.shutdown.waits for app in before.traffic.apps)
    if settings.native_sleep and not (own_wait or is_self_draining(pod)):
        return Safety("already-safe")  # the usual case: every wait is ours
    return safety_as_it_is(assess(as_injected(before.workload, settings), settings))
