# Set the image and the name that sites dial, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fedpca
resources:
  - namespace.yaml
  - coordinator.yaml
images:
  - name: fedpca
    newName: registry.example.org/fedpca
    newTag: 0.2.0
configMapGenerator:
  - name: coordinator
    literals:
      - FEDPCA_HOST=pca.example.org
