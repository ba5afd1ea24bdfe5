# Spring Cloud with Nacos: leave the registry first, then outwait the callers' caches.
# Nacos's client keeps a list for 10 s and Spring Cloud LoadBalancer for 35 s more.
# Needs spring-boot-starter-actuator in the app, and sh and curl in the image.
#
# Nacos 3 needs Spring Cloud Alibaba 2025.0.0.0 or later. In earlier releases the hook's call uses
# an API that Nacos 3 answers with 410, and the instance stays listed. There, either set
# nacos.core.api.compatibility.admin.enabled=true on Nacos 3.0, or drop the hook and annotate the
# Pod with `k8s-grace/agent: java` and `k8s-grace/delay: "50"`, which needs no actuator.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      terminationGracePeriodSeconds: 75  # curl 5 + sleep 50 + drain 15 + margin 5
      containers:
        - name: orders
          image: registry.example.com/orders:1.0
          command: [java, -jar, /app/orders.jar]
          args:
            - --spring.cloud.nacos.discovery.server-addr=nacos:8848
            - --server.shutdown=graceful
            - --spring.lifecycle.timeout-per-shutdown-phase=15s
            # Only the hook may take the instance down, so the actuator stays on loopback...
            - --management.server.address=127.0.0.1
            - --management.server.port=8081
            - --management.endpoints.web.exposure.include=health,serviceregistry
            # ...and the kubelet gets /readyz on the main port.
            - --management.endpoint.health.probes.enabled=true
            - --management.endpoint.health.probes.add-additional-paths=true
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  # No && between the two: the wait must happen even if the call fails.
                  - |
                    curl -fsS --max-time 5 -X POST -H 'Content-Type: application/json' \
                      -d '{"status": "DOWN"}' http://127.0.0.1:8081/actuator/serviceregistry
                    sleep 50
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 80, targetPort: http}
