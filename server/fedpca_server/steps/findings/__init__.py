"""Drops what the sites find to be artefacts."""
