repo:
  namespace: eddypack
  api: v2.0
