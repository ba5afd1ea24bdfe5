# Runs main.go, which drains itself. Callers of a headless Service follow DNS, which is about 30 s
# late: for those, set K8S_GRACE_DELAY to 35 and the grace period to 55.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grpc-server
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: grpc-server}
  template:
    metadata:
      labels: {app: grpc-server}
      annotations:
        k8s-grace/self-draining: "true"  # The app waits the delay itself, so it needs no hook.
    spec:
      terminationGracePeriodSeconds: 30  # delay 10 + drain 15 + margin 5
      containers:
        - name: grpc-server
          image: registry.example.com/grpc-server:1.0
          command: [/server]
          ports:
            - {name: grpc, containerPort: 50051}
          env:
            - {name: K8S_GRACE_DELAY, value: "10"}
            - {name: K8S_GRACE_DRAIN, value: "15"}
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: grpc-server
spec:
  selector: {app: grpc-server}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
