apiVersion: v2
name: foresail
description: Autoscaler, right-sizer and placement planner. It only observes until you let it write.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
