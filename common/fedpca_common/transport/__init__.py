"""What travels in a call: parcels of arrays, errors and the protocol version."""
