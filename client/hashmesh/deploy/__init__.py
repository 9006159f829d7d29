"""What `hashmesh deploy` writes: a compose file, and the Secret that the Helm chart reads."""
