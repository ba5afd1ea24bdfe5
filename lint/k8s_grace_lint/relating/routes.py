"""The Services and routes that a kustomization deploys for the workloads of others."""

import os
from collections.abc import Iterable, Iterator

from k8s_grace_engine.inventory import Neighbour, Origin, Service, is_route, moved

from ..model.objects import ObjectSet


def shared_routes(sets: Iterable[ObjectSet]) -> Iterator[Neighbour]:
    """Of those that build no workload. One that does is an environment of its own."""
    for objects in sets:
        if objects.workloads or not objects.built_by:
            continue
        file = os.path.abspath(objects.built_by)
        for item in objects.neighbours:
            if is_route(item.reference.kind):
                # It belongs where its overlay is, and not with a base that others use as well.
                is_inside = item.origin.file.startswith(os.path.dirname(file) + os.sep)
                item = item if is_inside else moved(item, Origin(file, 1))
                yield item._replace(distant=True) if isinstance(item, Service) else item
