# What the watcher may get, list and watch: Pods, their owners, and what routes to them.
- {apiGroup: "", resources: [pods, events, namespaces, services, replicationcontrollers]}
- {apiGroup: apps, resources: [deployments, replicasets, statefulsets, daemonsets]}
- {apiGroup: batch, resources: [jobs, cronjobs]}
- {apiGroup: policy, resources: [poddisruptionbudgets]}
- {apiGroup: autoscaling, resources: [horizontalpodautoscalers]}
- {apiGroup: networking.k8s.io, resources: [ingresses, ingressclasses]}
- {apiGroup: gateway.networking.k8s.io, resources: [httproutes, grpcroutes, gateways, gatewayclasses]}
- {apiGroup: elbv2.k8s.aws, resources: [targetgroupbindings, ingressclassparams]}
- {apiGroup: gateway.k8s.aws, resources: [targetgroupconfigurations, loadbalancerconfigurations]}
- {apiGroup: keda.sh, resources: [scaledobjects, scaledjobs]}
- {apiGroup: argoproj.io, resources: [rollouts]}
- {apiGroup: apps.kruise.io, resources: [clonesets, statefulsets, daemonsets]}
- {apiGroup: apps.openshift.io, resources: [deploymentconfigs]}
# For the webhook's registration, and whether it has ready endpoints.
- {apiGroup: admissionregistration.k8s.io, resources: [mutatingwebhookconfigurations]}
- {apiGroup: discovery.k8s.io, resources: [endpointslices]}
