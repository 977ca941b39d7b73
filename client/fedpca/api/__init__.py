"""What `import fedpca` offers. It joins the layers below."""
