"""The live 3D view and the plots, from the `view` extra."""
