"""The certificate authority, and which key speaks for which site."""
