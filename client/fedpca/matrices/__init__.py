"""A site's numbers behind one block-product interface, however they are stored."""
