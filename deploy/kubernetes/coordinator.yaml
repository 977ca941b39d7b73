# TLS ends in the pod, so the load balancer must pass TCP through.
apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  type: LoadBalancer
  selector: {app: fedpca-coordinator}
  ports:
    - {name: tls, port: 7443, targetPort: tls}
---
# Exactly one replica: a state folder has one daemon. Sites wait out a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: {app: fedpca-coordinator}
  template:
    metadata:
      labels: {app: fedpca-coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: init
          image: fedpca
          command:
            - sh
            - -c
            - test -e "$FEDPCA_STATE/coordinator.json" || fedpca-coordinator init --host "$FEDPCA_HOST"
          envFrom:
            - configMapRef: {name: coordinator}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/fedpca}
      containers:
        - name: coordinator
          image: fedpca
          command: [fedpca-coordinator, serve, --metrics, "0.0.0.0:9464"]
          ports:
            - {name: tls, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          # The kubelet's own gRPC probe has no client certificate.
          readinessProbe:
            exec: {command: [fedpca-coordinator, health]}
            periodSeconds: 15
            timeoutSeconds: 10
          # `health` also fails on a full disk, which no restart mends.
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/fedpca}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
