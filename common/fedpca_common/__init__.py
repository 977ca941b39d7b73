"""What both the sites and the coordinator need. It imports neither."""

import os

# gRPC reads these once, when it starts. Its core would print its own account of failures that are
# explained here, and its own resolver can fail on a VPN where the system's works.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
