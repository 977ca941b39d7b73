"""The wire protocol of fedpca: .proto files and the code generated from them."""
