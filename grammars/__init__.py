"""The bundled .gram files."""
