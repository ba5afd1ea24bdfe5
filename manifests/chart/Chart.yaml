apiVersion: v2
name: k8s-grace
description: Gives every Pod that takes traffic a preStop sleep and a grace period to match
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
