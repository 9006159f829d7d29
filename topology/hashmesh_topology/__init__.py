"""Topology files, to and from networkx graphs."""
