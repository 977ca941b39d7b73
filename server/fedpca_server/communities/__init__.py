"""Community detection under the stochastic block model. Nothing here knows of gRPC."""
