"""The one place that turns data and a kernel into blocks of numbers."""
