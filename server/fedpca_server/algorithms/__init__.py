"""Study algorithms. They ask for rounds, and know nothing of gRPC, disks or clocks."""
