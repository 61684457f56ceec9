# This directory is the chart, so that its templates read the same roles, webhook rules and CRDs as kustomize does.
apiVersion: v2
name: millwright
description: A serverless, drop-in replacement for Gardener's machine-controller-manager
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
