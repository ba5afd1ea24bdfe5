module k8s-grace/hook

go 1.19
