"""The site's part in each step of a study. It knows nothing of gRPC, disks or clocks."""
