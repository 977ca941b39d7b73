"""The gRPC services: protobuf in, validated values out."""
